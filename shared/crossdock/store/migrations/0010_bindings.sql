-- Where the file had ${NAME}. They hold no credential.
alter table profiles add placeholders json not null default '[]';
alter table mappings add placeholders json not null default '[]';
alter table jobs add placeholders json not null default '[]';
alter table versions add placeholders json not null default '[]';

alter table lanes
    add binding json not null default '{}',  -- what its ledger was made with; a part is filled in on first use
    add rules_changed_at timestamptz;        -- null once a reconcile has followed

-- A lane has its own record of the addresses now. This one stays for profiles that were deleted before that.
update profiles set address = null where document is not null;
