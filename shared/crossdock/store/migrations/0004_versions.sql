-- By name, so that they outlast what they are versions of. They hold no credential.
create table versions (
    kind text not null,
    name text not null,
    number integer not null,
    at timestamptz not null default now(),
    actor text,                  -- null for what was stored before versions were kept
    action text not null,
    document json,               -- null for a deletion
    differences json not null default '[]',
    primary key (kind, name, number)
);

insert into versions (kind, name, number, action, document)
select 'profile', name, 1, 'create', document from profiles where document is not null
union all select 'mapping', name, 1, 'create', document from mappings where document is not null
union all select 'job', name, 1, 'create', document from jobs;
