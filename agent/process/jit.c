#include "agent/process/jit.h"

#define MAX_MAPS 32
#define MAX_PATIENT_REFRESHES 256
#define MAX_FUNCTIONS 131072
/* Most JITs write no map, so each look for one waits twice as long as the last. */
#define FIRST_RETRY_US 10000
#define MAX_RETRY_US (5 * G_USEC_PER_SEC)
/* After reading a map, the agent waits this many times as long as that took. */
#define REST_FACTOR 20

struct Jit {
	struct jit_budget *budget;
	struct access access;
	JitMap *map;
	uint64_t inherited_bytes; /* if it is a parent's map, its size at the fork */
	bool was_evicted;
	int64_t next_read_us, next_open_us, retry_us;
};

Jit *jit_new(struct jit_budget *budget, const struct access *access)
{
	Jit *jit = g_new(Jit, 1);

	*jit = (Jit){ .budget = budget, .access = *access };
	return jit;
}

Jit *jit_new_inherited(Jit *parent, const Jit *earlier)
{
	const JitMap *map = parent ? jit_current_map(parent, false) : NULL;
	uint64_t bytes = map ? jit_map_bytes(map) : earlier ? earlier->inherited_bytes : 0;
	const Jit *owner = map ? parent : earlier;
	Jit *jit = bytes ? jit_new(owner->budget, &owner->access) : NULL;

	if (jit)
		jit->inherited_bytes = bytes;
	return jit;
}

static void close_map(Jit *jit)
{
	g_queue_remove(&jit->budget->open, jit);
	g_clear_pointer(&jit->map, jit_map_free);
}

void jit_free(Jit *jit)
{
	if (jit)
		close_map(jit);
	g_free(jit);
}

static bool open_map(Jit *jit, bool exited, int64_t now_us)
{
	/* A server drops its privileges after it starts. */
	struct access now = exited || jit->inherited_bytes || jit->budget->is_patient
				    ? jit->access
				    : access_of_process(jit->access.pid);

	if (now.pid && (now.shares_root || !jit->access.shares_root))
		jit->access = now;
	JitMap *map = jit_map_open(&jit->access);

	jit->retry_us = map ? 0 : CLAMP(2 * jit->retry_us, FIRST_RETRY_US, MAX_RETRY_US);
	jit->next_open_us = now_us + jit->retry_us;
	if (map) {
		close_map(jit);
		jit->map = map;
	}
	if (map && jit->inherited_bytes)
		jit_map_stop_at(map, jit->inherited_bytes);
	return map;
}

static size_t functions_in(const GQueue *open)
{
	size_t count = 0;

	for (GList *link = open->head; link; link = link->next)
		count += jit_map_functions(((Jit *)link->data)->map);
	return count;
}

static void read_map(Jit *jit)
{
	GQueue *open = &jit->budget->open;

	g_queue_remove(open, jit);
	/* The least recently sampled make way, so that this one can have a quarter at least. */
	while (open->length >= MAX_MAPS || functions_in(open) > MAX_FUNCTIONS * 3 / 4) {
		Jit *oldest = open->head->data;

		oldest->was_evicted = true;
		close_map(oldest);
	}
	for (int left = jit->budget->is_patient ? MAX_PATIENT_REFRESHES : 1; left; left--) {
		jit_map_refresh(jit->map, MAX_FUNCTIONS - functions_in(open));
		if (!jit_map_is_behind(jit->map))
			break;
	}
	g_queue_push_tail(open, jit);
}

JitMap *jit_last_map(const Jit *jit)
{
	return jit->map;
}

JitMap *jit_current_map(Jit *jit, bool exited)
{
	int64_t now_us = g_get_monotonic_time();
	bool rereads = !jit->map && jit->was_evicted;

	if (now_us < jit->next_read_us || (!jit->map && now_us < jit->next_open_us) ||
	    (rereads && cpu_limit_is_reached(&jit->budget->rereading)))
		return jit->map;
	int64_t before_us = thread_cpu_us();

	if (jit->map)
		read_map(jit);
	if ((!jit->map || jit_map_is_deleted(jit->map)) && now_us >= jit->next_open_us &&
	    open_map(jit, exited, now_us))
		read_map(jit);
	int64_t spent_us = thread_cpu_us() - before_us;

	bool searching = jit->map && jit_map_is_searching(jit->map);

	if (rereads || searching)
		cpu_limit_charge(&jit->budget->rereading, spent_us);
	/*
	 * Its samples have no names until a search ends, so it takes no rest while it can afford
	 * to.
	 */
	if (!searching || cpu_limit_is_reached(&jit->budget->rereading))
		jit->next_read_us = now_us + REST_FACTOR * spent_us;
	return jit->map;
}
