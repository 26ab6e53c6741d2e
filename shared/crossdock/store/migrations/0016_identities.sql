alter table ledger
    add identity text,     -- the values by which the target is searched for the record, as they were last delivered
    add is_ceded boolean,  -- the key has left the source, and another has taken over its record at the target
    add doubt_since timestamptz;  -- when the first of the attempts that doubt_hash stands for got no answer

-- A hash of the mapping's search, once that has found a record.
alter table lanes add search_proof bigint;

-- For how long after the deadline a request of a worker that has died may still take effect.
alter table claims add landing_seconds integer;
