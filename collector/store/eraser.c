#include "collector/store/eraser.h"

#include "collector/store/backend.h"
#include "collector/store/tombstones.h"

/* No put or compaction of another collector acts on what it read this long ago. */
#define SETTLE_NS (300 * NS_PER_S)
#define MAX_HOLD_NS (3600 * NS_PER_S)
#define MAX_SOURCES_PER_ERASURE 5000
#define POLL_US 20000

/* The work on one tombstone in one state. */
struct job {
	enum tombstone_state state;
	int64_t began_ns;    /* monotonic */
	GPtrArray *by_range; /* its sources, with those of the same range together */
	GArray *sources;     /* keeps them alive */
	size_t n_erased;
	GArray *ids;
	struct erasure erasure; /* of `ids`, which are those after the erased ones */
	struct purge purge;
};

struct Eraser {
	Store *store;
	const struct store_backend *backend;
	void *self;
	int64_t opened_ns;
	GHashTable *jobs; /* by the tombstone's key */
	bool holds_expiry;

	GMutex lock;
	GCond put_ended;
	unsigned turn, n_puts[2]; /* those that began in this turn, and in the one before */
};

static int compare_ranges(const void *left, const void *right)
{
	const struct erased_source *a = *(const struct erased_source *const *)left;
	const struct erased_source *b = *(const struct erased_source *const *)right;

	if (a->from_ns != b->from_ns)
		return a->from_ns < b->from_ns ? -1 : 1;
	return (a->to_ns > b->to_ns) - (a->to_ns < b->to_ns);
}

static struct job *job_new(const Tombstone *tombstone)
{
	struct job *job = g_new(struct job, 1);

	*job = (struct job){ tombstone->state,
			     tally_monotonic_ns(),
			     g_ptr_array_new(),
			     g_array_ref(tombstone->sources),
			     .ids = g_array_new(false, false, sizeof(uint64_t)),
			     .purge = { tombstone->gap_from_ns, tombstone->gap_to_ns } };
	for (unsigned i = 0; i < job->sources->len; i++)
		g_ptr_array_add(job->by_range,
				&g_array_index(job->sources, struct erased_source, i));
	g_ptr_array_sort(job->by_range, compare_ranges);
	return job;
}

static void job_free(void *data)
{
	struct job *job = data;

	if (job->purge.progress)
		job->purge.free_progress(job->purge.progress);
	g_ptr_array_unref(job->by_range);
	g_array_unref(job->sources);
	g_array_unref(job->ids);
	g_free(job);
}

Eraser *eraser_new(Store *store, const struct store_backend *backend, void *self)
{
	Eraser *eraser = g_new(Eraser, 1);

	*eraser = (Eraser){ store, backend, self, tally_unix_ns(),
			    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, job_free) };
	g_mutex_init(&eraser->lock);
	g_cond_init(&eraser->put_ended);
	return eraser;
}

void eraser_free(Eraser *eraser)
{
	g_hash_table_unref(eraser->jobs);
	g_mutex_clear(&eraser->lock);
	g_cond_clear(&eraser->put_ended);
	g_free(eraser);
}

unsigned eraser_begin_put(Eraser *eraser)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&eraser->lock);

	eraser->n_puts[eraser->turn]++;
	return eraser->turn;
}

void eraser_end_put(Eraser *eraser, unsigned turn)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&eraser->lock);

	if (!--eraser->n_puts[turn])
		g_cond_broadcast(&eraser->put_ended);
}

/* Waits for the puts that are under way, without holding up new ones. */
static void wait_for_puts(Eraser *eraser)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&eraser->lock);

	eraser->turn = !eraser->turn;
	while (eraser->n_puts[!eraser->turn])
		g_cond_wait(&eraser->put_ended, &eraser->lock);
}

size_t erasure_cut_buckets(const struct erasure *erasure, unsigned tier, int64_t starts[static 2])
{
	const int64_t edges[] = { erasure->from_ns, erasure->to_ns };
	size_t n = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(edges); i++) {
		int64_t start_ns = align_down(edges[i], tiers[tier].width_ns);

		if (start_ns != edges[i] && edges[i] != FOR_EVER_NS &&
		    (!n || starts[0] != start_ns))
			starts[n++] = start_ns;
	}
	return n;
}

/* If finer tiers have expired since the tombstone was made, less is erased rather than more. */
static void fit_range(struct job *job, const struct horizons *horizons)
{
	const struct erased_source *source = job->by_range->pdata[job->n_erased];
	int64_t from_ns = align_up(source->from_ns, tiers_precision_ns(horizons, source->from_ns));
	int64_t to_ns = align_down(source->to_ns, tiers_precision_ns(horizons, source->to_ns));

	if (job->state == TOMBSTONE_ERASING && !job->erasure.progress &&
	    (from_ns != source->from_ns || to_ns != source->to_ns))
		g_warning("the ends of a deleted range are now kept only in coarser buckets, so "
			  "only the data from %s to %s is erased\n"
			  "  delete a wider range to erase the rest",
			  tally_time_text(from_ns).text, tally_time_text(to_ns).text);
	job->erasure.from_ns = from_ns;
	job->erasure.to_ns = to_ns;
}

static void take_next_sources(struct job *job)
{
	void *const *first = &job->by_range->pdata[job->n_erased];

	for (size_t i = 0; i < MIN(job->by_range->len - job->n_erased, MAX_SOURCES_PER_ERASURE) &&
			   compare_ranges(first, first + i) == 0;
	     i++)
		g_array_append_val(job->ids, ((const struct erased_source *)first[i])->id);
	job->erasure = (struct erasure){ (const uint64_t *)job->ids->data, job->ids->len };
}

static enum step_result erase(Eraser *eraser, struct job *job, const struct horizons *horizons,
			      GError **error)
{
	enum step_result result = STEP_DONE;

	if (!job->ids->len) {
		take_next_sources(job);
		wait_for_puts(eraser);
	}
	fit_range(job, horizons);
	if (job->erasure.from_ns < job->erasure.to_ns)
		result = eraser->backend->erase(eraser->self, &job->erasure, error);
	if (result != STEP_DONE)
		return result;
	job->n_erased += job->ids->len;
	g_array_set_size(job->ids, 0);
	return job->n_erased < job->by_range->len ? STEP_MORE : STEP_DONE;
}

/* Moves the tombstone to the next state that it needs, or removes it if it needs none. */
static bool advance(Eraser *eraser, const Tombstone *tombstone, GError **error)
{
	bool is_deletion = tombstone->cause == TOMBSTONE_DELETION, saved;
	enum tombstone_state state = tombstone->state + 1;

	state += state == TOMBSTONE_PURGING && !is_deletion;
	state += state == TOMBSTONE_SETTLING && !eraser->backend->is_shared;
	if (state > TOMBSTONE_DONE || (state == TOMBSTONE_DONE && !is_deletion))
		saved = tombstone_remove(tombstone, eraser->store, error);
	else
		saved = tombstone_save_state(tombstone, state, eraser->store, error);
	tombstones_changed(store_tombstones(eraser->store));
	if (saved && is_deletion && state == TOMBSTONE_DONE)
		g_message("the deletion %s is complete", tombstone->key);
	return saved;
}

static gboolean is_purge(void *key, void *job, void *unused)
{
	return ((const struct job *)job)->state == TOMBSTONE_PURGING;
}

static enum step_result work_on(Eraser *eraser, const Tombstone *tombstone,
				const struct horizons *horizons, GError **error)
{
	struct job *job = g_hash_table_lookup(eraser->jobs, tombstone->key);
	enum step_result result = STEP_DONE;

	if (!job || job->state != tombstone->state) {
		/* Two purges must not take turns, so one that is interrupted starts over. */
		if (tombstone->state == TOMBSTONE_PURGING)
			g_hash_table_foreach_remove(eraser->jobs, is_purge, NULL);
		job = job_new(tombstone);
		g_hash_table_insert(eraser->jobs, g_strdup(tombstone->key), job);
	}
	if (job->state == TOMBSTONE_PURGING) {
		wait_for_puts(eraser);
		result = eraser->backend->purge(eraser->self, &job->purge, error);
	} else if ((job->state == TOMBSTONE_ERASING || job->state == TOMBSTONE_SETTLING) &&
		   job->n_erased < job->by_range->len) {
		eraser->holds_expiry = tombstone->cause == TOMBSTONE_DELETION &&
				       tally_monotonic_ns() - job->began_ns < MAX_HOLD_NS;
		result = erase(eraser, job, horizons, error);
	}
	if (result == STEP_WAITING && tally_monotonic_ns() - job->began_ns > MAX_HOLD_NS) {
		tally_error_set(error, TALLY_ERROR_TIMEOUT,
				"the erasure %s has waited for the store for over an hour\n"
				"  look for a mutation that fails, or a program that keeps reading",
				tombstone->key);
		return STEP_FAILED;
	}
	if (result != STEP_DONE)
		return result;
	eraser->holds_expiry = false;
	if (job->state == TOMBSTONE_PURGING)
		store_report_erased(eraser->store,
				    MAX(tombstone->gap_from_ns, horizons_oldest(horizons)),
				    tombstone->gap_to_ns);
	return advance(eraser, tombstone, error) ? STEP_MORE : STEP_FAILED;
}

static bool is_due(const Eraser *eraser, const Tombstone *tombstone,
		   const struct horizons *horizons)
{
	int64_t age_ns = ABS(tally_unix_ns() - tombstone->changed_ns);
	bool is_shared = eraser->backend->is_shared;
	bool is_from_before = tombstone->made_ns < eraser->opened_ns;

	switch (tombstone->state) {
	case TOMBSTONE_STAGED:
		return age_ns > ERASER_IMPORT_LEASE_NS || (!is_shared && is_from_before);
	case TOMBSTONE_ERASING:
		/* Not before every collector has stopped taking the deleted batches. */
		return !is_shared || tombstone->cause != TOMBSTONE_DELETION ||
		       age_ns > TOMBSTONES_STALE_NS;
	case TOMBSTONE_PURGING:
		return true;
	case TOMBSTONE_SETTLING:
		return age_ns > SETTLE_NS;
	default:
		return tombstone->to_ns < horizons_oldest(horizons);
	}
}

static gboolean is_job_over(void *key, void *job, void *all)
{
	const Tombstone *tombstone = tombstones_find(all, key);

	return !tombstone || tombstone->state != ((const struct job *)job)->state;
}

enum step_result eraser_step(Eraser *eraser, GError **error)
{
	g_autoptr(GPtrArray) all = tombstones_get(store_tombstones(eraser->store), error);
	const Tombstone *next = NULL;
	struct horizons horizons;

	eraser->holds_expiry = false;
	if (!all || !store_horizons(eraser->store, &horizons, error))
		return STEP_FAILED;
	g_hash_table_foreach_remove(eraser->jobs, is_job_over, all);
	/* What takes data out of answers goes first, and then the oldest. */
	for (unsigned i = 0; i < all->len; i++) {
		const Tombstone *tombstone = all->pdata[i];

		if (is_due(eraser, tombstone, &horizons) &&
		    (!next || tombstone->state < next->state ||
		     (tombstone->state == next->state && tombstone->made_ns < next->made_ns)))
			next = tombstone;
	}
	return next ? work_on(eraser, next, &horizons, error) : STEP_DONE;
}

bool eraser_holds_expiry(const Eraser *eraser)
{
	return eraser->holds_expiry;
}

bool eraser_submit(Store *store, Tombstone *tombstone, GError **error)
{
	bool saved = tombstone_save(tombstone, store, error);
	g_autoptr(GPtrArray) all = NULL;

	tombstones_changed(store_tombstones(store));
	all = saved ? tombstones_get(store_tombstones(store), NULL) : NULL;
	return saved;
}

enum step_result eraser_finish(Store *store, const Tombstone *tombstone, enum tombstone_state state,
			       int64_t deadline_ns, GError **error)
{
	for (;;) {
		g_autoptr(GPtrArray) all = tombstones_get_latest(store_tombstones(store), error);
		const Tombstone *now = all ? tombstones_find(all, tombstone->key) : NULL;
		enum step_result result;

		if (!all)
			return STEP_FAILED;
		if (!now || now->state >= state)
			return STEP_DONE;
		if (deadline_ns && tally_monotonic_ns() > deadline_ns)
			return STEP_MORE;
		result = store_erase_step(store, error);
		if (result == STEP_FAILED)
			return STEP_FAILED;
		if (result != STEP_MORE)
			g_usleep(POLL_US);
	}
}
