-- How often in a row the sweep has had to send a step's work again, and when it last did.
alter table steps add resumes integer not null default 0, add resumed_at timestamptz;

create index on audit (at);

-- Of the attempts that doubt_hash stands for: the newest version, and whether any had another payload.
alter table ledger add doubt_version bigint, add doubts_differ boolean;
