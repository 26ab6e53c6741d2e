-- With a payload_hash of 0: the last write took effect, and the target stored other values than it had.
alter table ledger add is_altered boolean;
