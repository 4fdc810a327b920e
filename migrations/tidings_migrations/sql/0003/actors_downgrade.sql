DROP INDEX tidings.notification_actors_by_actor;
CREATE INDEX notification_actors_by_actor ON tidings.notification_actors (actor_id);
