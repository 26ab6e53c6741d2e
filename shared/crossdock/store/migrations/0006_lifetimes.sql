-- A store that has gone back in time, by a restore or a failover, would give out the ids of steps and pages a second
-- time, while messages and workers still know them as other records. It cannot tell that it has gone back, only that
-- the server or the table is another. So in each such lifetime the ids begin with a leap of random length.
create table lifetimes (mark text primary key);

create function leap_once() returns trigger language plpgsql set search_path from current as $$
declare
    ours text := concat_ws(' ', extract(epoch from pg_postmaster_start_time()), pg_relation_filepath('lifetimes'));
begin
    -- Whoever comes second waits here for the first one's commit, and so takes no id from before the leap.
    insert into lifetimes values (ours) on conflict do nothing;
    if found then
        delete from lifetimes where mark <> ours;
        perform setval(ids, nextval(ids) + (1e9 * (1 + random()))::bigint)
        from unnest(array['steps_id_seq', 'pages_id_seq']::regclass[]) as ids;
    end if;
    return null;
end $$;

create trigger leap before insert on steps for each statement execute function leap_once();
create trigger leap before insert on pages for each statement execute function leap_once();
