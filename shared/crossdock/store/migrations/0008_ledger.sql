-- A run may change every entry on a page. With room beside them, the new ones need no place in an index.
alter table ledger set (fillfactor = 50);
