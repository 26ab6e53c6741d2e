alter table ledger alter at set default now();

-- Only open letters are sought by key, and they have an index of their own. This one took a third of each update.
drop index dead_letters_key_idx;
