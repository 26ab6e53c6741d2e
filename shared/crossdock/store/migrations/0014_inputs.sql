-- The files in a lane's input folder. One that has left the folder goes, except for the newest that was read.
create table input_files (
    lane_id integer not null references lanes on delete cascade,
    stamp text not null,         -- differs after each change of the file
    rank bigint not null,        -- higher for a newer file
    pattern text not null,       -- the extraction.files that found it
    was_read boolean not null default false,
    read_in bigint,              -- the step that has read it to its end, until the outcome of that has been looked at
    mapping_hash bigint,         -- of the mapping that it was read with; with no read_in, its records are dealt with
    primary key (lane_id, stamp)
);

-- Where each key's newest version came from. As with the ledger, a foreign key would double the cost of a row.
create table file_keys (
    rank bigint not null,
    lane_id integer not null,
    key text collate "C" not null,
    cursor text,
    primary key (lane_id, key)
);

create function delete_file_keys() returns trigger language plpgsql set search_path from current as $$
begin
    delete from file_keys where lane_id = old.id;
    return null;
end $$;

create trigger file_keys after delete on lanes for each row execute function delete_file_keys();

-- The mapped fields in which a lane's records have had values.
create table source_fields (
    lane_id integer primary key references lanes on delete cascade,
    paths text[] not null
);

alter table seen_keys add file bigint, add place bigint;

alter table steps add hold smallint not null default 0;
