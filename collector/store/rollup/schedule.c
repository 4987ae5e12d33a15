#include "collector/store/rollup/schedule.h"

/* A window that starts in a bucket's last second has usually come this long after its end. */
#define GRACE_NS (20 * NS_PER_S)
/* Late batches come in runs. A bucket waits for a pause, but not for ever. */
#define PAUSE_NS (5 * NS_PER_S)
#define LEAST_WAIT_NS (60 * NS_PER_S)
#define REST_NS (30 * NS_PER_S) /* after a look that was in vain */
#define MAX_ENTRIES 65536	/* past it, a bucket waits until a query suggests it again */

struct entry {
	int64_t key; /* the start plus the tier, since starts are whole minutes */
	struct job job;
	bool queued;
	int64_t queued_ns;
	int64_t not_before_ns; /* if it is not queued, when it is forgotten */
};

struct Schedule {
	GMutex lock;
	GHashTable *entries;
	size_t n_running;
};

#define LOCK(schedule)                                                                             \
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(schedule)->lock)

Schedule *schedule_new(void)
{
	Schedule *schedule = g_new0(Schedule, 1);

	g_mutex_init(&schedule->lock);
	schedule->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	return schedule;
}

void schedule_free(Schedule *schedule)
{
	g_hash_table_unref(schedule->entries);
	g_mutex_clear(&schedule->lock);
	g_free(schedule);
}

static struct entry *find(const Schedule *schedule, unsigned tier, int64_t start_ns)
{
	return g_hash_table_lookup(schedule->entries, &(int64_t){ start_ns + tier });
}

/* NULL if there is no room. */
static struct entry *enqueue(Schedule *schedule, unsigned tier, int64_t start_ns)
{
	struct entry *entry = find(schedule, tier, start_ns);

	if (!entry && g_hash_table_size(schedule->entries) < MAX_ENTRIES) {
		entry = g_new0(struct entry, 1);
		entry->key = start_ns + tier;
		g_hash_table_add(schedule->entries, entry);
	}
	if (entry && !entry->queued)
		*entry = (struct entry){ entry->key, { tier, start_ns }, true, tally_unix_ns() };
	return entry;
}

static int64_t end_of(const struct entry *entry)
{
	return entry->job.start_ns + tiers[entry->job.tier].width_ns;
}

void schedule_window(Schedule *schedule, int64_t start_ns)
{
	int64_t now_ns = tally_unix_ns();
	LOCK(schedule);

	for (unsigned tier = 1; tier < TIERS; tier++) {
		int64_t width_ns = tiers[tier].width_ns;
		struct entry *entry = enqueue(schedule, tier, align_down(start_ns, width_ns));

		if (entry)
			entry->not_before_ns =
				MIN(now_ns + PAUSE_NS, MAX(entry->queued_ns, end_of(entry)) +
							       MAX(LEAST_WAIT_NS, width_ns / 10));
	}
}

void schedule_suggest(Schedule *schedule, int64_t from_ns, int64_t to_ns)
{
	int64_t at_ns = align_up(from_ns, tiers[1].width_ns);
	LOCK(schedule);

	to_ns = MIN(to_ns, tally_unix_ns());
	while (at_ns + tiers[1].width_ns <= to_ns) {
		unsigned tier = TOP_TIER;

		while (at_ns % tiers[tier].width_ns || at_ns + tiers[tier].width_ns > to_ns)
			tier--;
		if (!find(schedule, tier, at_ns))
			enqueue(schedule, tier, at_ns);
		at_ns += tiers[tier].width_ns;
	}
}

void schedule_rebuild(Schedule *schedule, unsigned tier, int64_t start_ns)
{
	LOCK(schedule);
	const struct entry *known = find(schedule, tier, start_ns);
	struct entry *entry = known && !known->queued && known->job.rebuild
				      ? NULL
				      : enqueue(schedule, tier, start_ns);

	if (entry)
		entry->job.rebuild = true;
}

static bool goes_before(const struct job *a, const struct job *b)
{
	return a->start_ns != b->start_ns ? a->start_ns > b->start_ns : a->tier < b->tier;
}

bool schedule_take(Schedule *schedule, int64_t now_ns, struct job *job)
{
	struct entry *first = NULL, *entry;
	GHashTableIter each;
	LOCK(schedule);

	g_hash_table_iter_init(&each, schedule->entries);
	while (g_hash_table_iter_next(&each, (void **)&entry, NULL)) {
		if (now_ns < entry->not_before_ns)
			continue;
		if (!entry->queued)
			g_hash_table_iter_remove(&each);
		else if (now_ns >= end_of(entry) + GRACE_NS &&
			 (!first || goes_before(&entry->job, &first->job)))
			first = entry;
	}
	if (!first)
		return false;
	*job = first->job;
	g_hash_table_remove(schedule->entries, first);
	schedule->n_running++;
	return true;
}

void schedule_children_first(Schedule *schedule, const struct job *job)
{
	int64_t end_ns = job->start_ns + tiers[job->tier].width_ns;
	LOCK(schedule);
	struct entry *entry = enqueue(schedule, job->tier, job->start_ns);

	if (!entry)
		return;
	entry->job.rebuild |= job->rebuild;
	entry->job.after_children = true;
	for (int64_t at_ns = job->start_ns; at_ns < end_ns; at_ns += tiers[job->tier - 1].width_ns)
		enqueue(schedule, job->tier - 1, at_ns);
}

void schedule_end(Schedule *schedule, const struct job *job, bool in_vain)
{
	LOCK(schedule);
	struct entry *entry = in_vain && !find(schedule, job->tier, job->start_ns)
				      ? enqueue(schedule, job->tier, job->start_ns)
				      : NULL;

	if (entry)
		*entry = (struct entry){ entry->key, *job,
					 .not_before_ns = tally_unix_ns() + REST_NS };
	schedule->n_running--;
}

size_t schedule_count(Schedule *schedule)
{
	int64_t now_ns = tally_unix_ns();
	const struct entry *entry;
	GHashTableIter each;
	LOCK(schedule);
	size_t count = schedule->n_running;

	g_hash_table_iter_init(&each, schedule->entries);
	while (g_hash_table_iter_next(&each, (void **)&entry, NULL))
		count += entry->queued && now_ns >= end_of(entry) + GRACE_NS;
	return count;
}
