create table users (
    id integer primary key generated always as identity,
    name text not null,
    role text not null,
    password_hash text,          -- null for one who signs in by links only
    created_at timestamptz not null default now()
);
create unique index on users (lower(name));

-- Keys, sessions and links are long and random, so a quick hash is enough.
create table api_keys (
    name text primary key,
    role text not null,
    hash bytea not null unique,
    created_at timestamptz not null default now(),
    used_at timestamptz
);

create table sessions (
    hash bytea primary key,
    user_id integer not null references users on delete cascade,
    is_link boolean not null,    -- it is good for one sign-in, and for nothing else
    by_link boolean not null,    -- it began with a link, so it may set a password without knowing the old one
    expires_at timestamptz not null
);

create table sign_in_attempts (
    name text not null,
    address text not null,
    at timestamptz not null default now()
);

create table audit (
    id bigint primary key generated always as identity,
    at timestamptz not null default now(),
    actor text not null,
    action text not null,
    subject text not null,
    details text not null
);

alter table runs add started_by text;

-- This outlasts the history of runs.
alter table jobs add succeeded_at timestamptz, add made_at timestamptz not null default now();
update jobs set succeeded_at = (
    select max(finished_at) from runs where job_id = jobs.id and status = 'success' and exclusive);

-- The counts of finished runs, so that a chart need not add up every run.
create table tallies (
    hour timestamptz not null,
    job_id integer not null references jobs on delete cascade,
    created bigint not null,
    updated bigint not null,
    unchanged bigint not null,
    removed bigint not null,
    filtered bigint not null,
    failed bigint not null,
    primary key (hour, job_id)
);
insert into tallies
select date_trunc('hour', finished_at, 'UTC'), job_id,
       sum(created), sum(updated), sum(unchanged), sum(removed), sum(filtered), sum(failed)
from runs join steps on run_id = runs.id where finished_at is not null group by 1, 2;

create unlogged table heartbeats (
    worker text primary key,     -- as it names its connections
    stage text not null,
    rate real not null,          -- records a second
    url text,
    at timestamptz not null
);

-- Errors have one cause if they differ only in the key, in quoted values, in paths and in words with digits.
alter table dead_letters add cause text collate "C" not null generated always as (left(md5(
    stage || category || coalesce(substring(error from 'answered [0-9]{3}'), '') || regexp_replace(
        left(case when length(key) > 2 then replace(error, key, '0') else error end, 400),
        '"(\\.|[^"\\])*"|\s''[^'']*''|=\([^)]*\)|\s/\S*|[^\s"]*[0-9][^\s"]*', '', 'g')), 16)) stored;
create index dead_letters_by_cause on dead_letters (status, cause, id) include (job_id, lane_id);
create index dead_letters_pending on dead_letters (job_id) where status = 'pending';
create index dead_letters_in_doubt on dead_letters (cause) where is_doubt;
create index on dead_letters (key) where key is not null;
