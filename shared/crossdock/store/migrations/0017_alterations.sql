-- With doubt_hash: that payload was written, and the target stored other values than it had.
alter table ledger add is_altered boolean;
