-- For each record, the fields that a later payload may leave out and that Crossdock has set at the target.
-- The empty path says that the record has been sent the fields of `missing`. Records with no such field have no row.
create table sent_fields (
    lane_id integer not null references lanes on delete cascade,
    key text collate "C" not null,
    paths text[] not null,
    tried text[] not null default '{}',  -- those of a request that is under way, which count if it ends in doubt
    primary key (lane_id, key)
);
insert into sent_fields (lane_id, key, paths)
select lane_id, key, array[''] from ledger where outcome = 4 and lane_id in (select id from lanes);

alter table lanes add plain_paths text[] not null default '{}';  -- the fields that every payload had in its last run
