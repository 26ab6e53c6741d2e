-- The file that a step writes under a name that it wanted. Steps that want the same name get a number each.
create table file_names (
    step_id bigint not null references steps on delete cascade,
    name text not null,
    number integer not null,
    file text not null,
    primary key (step_id, name)
);
create index on file_names (name, number);

-- A step that has begun to append goes on in that file, and today's names stay taken.
insert into file_names (step_id, name, number, file)
select id, file, 1, file from (
    select steps.id, unnest(files) as file from steps join runs on runs.id = run_id
    where finished_at is null or finished_at > now() - interval '1 day'
    union
    select step_id, file from claims join steps on steps.id = step_id where file is not null) as written
where file !~ '/\.[^/]+\.[0-9a-f]{16}\.part$';

alter table staged_files
    add is_spooled boolean not null default false,
    add is_half boolean not null default false,  -- of an export that broke off, so it must not appear
    add is_written_back boolean not null default false;  -- its records are marked at the source, so it must appear
update staged_files set is_written_back = true from steps
where steps.id = step_id and json_typeof(mapping -> 'writeback') = 'object';

-- The content of a staged file that is uploaded in one piece. A part ends where the next begins.
create table spooled_parts (
    file text not null references staged_files on delete cascade,
    start bigint not null,
    data bytea not null,
    primary key (file, start)
);
alter table spooled_parts alter data set storage external;

-- What opens a page again for its writebacks, once the file with its records has appeared.
create table held_pages (
    page_id bigint primary key references pages on delete cascade,
    step_id bigint not null,
    positions integer[] not null,
    source_hashes bigint[] not null,
    records bytea not null
);
create index on held_pages (step_id);
