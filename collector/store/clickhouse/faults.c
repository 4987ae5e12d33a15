#include "collector/store/clickhouse/faults.h"

#include <inttypes.h>
#include <xxhash.h>

#include "collector/store/damage.h"
#include "collector/store/pack.h"

#define MAX_FAULTS 65536 /* pending, and also handled */
#define MAX_PARTS 1024
#define FORGET_NS (600 * NS_PER_S)

struct ChFaults {
	GMutex lock;
	GHashTable *pending, *handled; /* sets of struct ch_fault */
	int64_t handled_since_ns;      /* monotonic */
	uint64_t n_done;
	GArray *repaired;  /* by the repair under way */
	GHashTable *parts; /* from a description to when it was last met; monotonic */
	int losses;
};

static const char *const lacks[] = {
	[CH_BAD_ROW] = "row",
	[CH_LOST_BLOCK] = "block",
	[CH_LOST_NAMES] = "dictionary",
	[CH_LOST_SPAN] = "span",
	[CH_LOST_EVENT] = "unit of an event",
	[CH_LOST_BATCH] = "raw batch",
};

static unsigned hash_fault(const void *fault)
{
	return XXH3_64bits(fault, sizeof(struct ch_fault));
}

static int equal_faults(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct ch_fault)) == 0;
}

ChFaults *ch_faults_new(void)
{
	ChFaults *faults = g_new0(ChFaults, 1);

	g_mutex_init(&faults->lock);
	faults->pending = g_hash_table_new_full(hash_fault, equal_faults, g_free, NULL);
	faults->handled = g_hash_table_new_full(hash_fault, equal_faults, g_free, NULL);
	faults->repaired = g_array_new(false, false, sizeof(struct ch_fault));
	faults->parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return faults;
}

void ch_faults_free(ChFaults *faults)
{
	g_hash_table_unref(faults->pending);
	g_hash_table_unref(faults->handled);
	g_array_unref(faults->repaired);
	g_hash_table_unref(faults->parts);
	g_mutex_clear(&faults->lock);
	g_free(faults);
}

static void forget_old(ChFaults *faults)
{
	if (tally_monotonic_ns() - faults->handled_since_ns < FORGET_NS &&
	    g_hash_table_size(faults->handled) < MAX_FAULTS)
		return;
	g_hash_table_remove_all(faults->handled);
	faults->handled_since_ns = tally_monotonic_ns();
}

void ch_faults_add(ChFaults *faults, struct ch_fault fault)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);

	forget_old(faults);
	if (g_hash_table_size(faults->pending) < MAX_FAULTS &&
	    !g_hash_table_contains(faults->handled, &fault))
		g_hash_table_add(faults->pending, g_memdup2(&fault, sizeof(fault)));
}

GArray *ch_faults_take(ChFaults *faults, enum ch_fault_kind kind, size_t max)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);
	GArray *taken = g_array_new(false, false, sizeof(struct ch_fault));
	struct ch_fault *fault;
	GHashTableIter next;

	g_hash_table_iter_init(&next, faults->pending);
	while (taken->len < max && g_hash_table_iter_next(&next, (void **)&fault, NULL)) {
		if (fault->kind == kind) {
			g_array_append_vals(taken, fault, 1);
			g_hash_table_iter_remove(&next);
		}
	}
	return taken;
}

static gboolean is_loss(void *fault, void *value, void *context)
{
	return ((const struct ch_fault *)fault)->kind != CH_BAD_ROW;
}

void ch_faults_done(ChFaults *faults, const struct ch_fault *fault)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);

	/* A row is deleted at once, and must not be again when its good copy is back. */
	if (fault->kind == CH_BAD_ROW) {
		g_hash_table_remove(faults->pending, fault);
		g_hash_table_add(faults->handled, g_memdup2(fault, sizeof(*fault)));
		/* A copy that was rebuilt before it has gone too, and may be rebuilt again. */
		g_hash_table_foreach_remove(faults->handled, is_loss, NULL);
	}
	g_array_append_vals(faults->repaired, fault, 1);
}

void ch_faults_end_repair(ChFaults *faults, bool succeeded)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);

	for (unsigned i = 0; succeeded && i < faults->repaired->len; i++) {
		const struct ch_fault *fault = &g_array_index(faults->repaired, struct ch_fault, i);

		faults->n_done++;
		g_hash_table_remove(faults->pending, fault);
		if (fault->kind != CH_LOST_BLOCK)
			g_hash_table_add(faults->handled, g_memdup2(fault, sizeof(*fault)));
	}
	g_array_set_size(faults->repaired, 0);
}

bool ch_faults_are_pending(ChFaults *faults)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);

	return g_hash_table_size(faults->pending);
}

static gboolean is_long_unmet(void *part, void *met_ns, void *context)
{
	return tally_monotonic_ns() - (int64_t)GPOINTER_TO_SIZE(met_ns) > FORGET_NS;
}

struct store_repairs ch_faults_count(ChFaults *faults)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);

	g_hash_table_foreach_remove(faults->parts, is_long_unmet, NULL);
	return (struct store_repairs){ g_hash_table_size(faults->pending) +
					       g_hash_table_size(faults->parts),
				       faults->n_done };
}

void ch_faults_add_part(ChFaults *faults, const char *table, const char *part)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);

	if (g_hash_table_size(faults->parts) == MAX_PARTS)
		g_hash_table_remove_all(faults->parts);
	if (!g_hash_table_replace(faults->parts,
				  g_strdup_printf("the part %s of the table %s", part, table),
				  GSIZE_TO_POINTER(tally_monotonic_ns())))
		return;
	ch_faults_add_loss(faults);
	g_warning("ClickHouse cannot read its part %s of the table %s; restore it from a backup "
		  "or detach it, as docs/clickhouse.md describes under Damage",
		  part, table);
}

GStrv ch_faults_parts(ChFaults *faults)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&faults->lock);
	g_autofree char **parts = (char **)g_hash_table_get_keys_as_array(faults->parts, NULL);

	return g_strdupv(parts);
}

unsigned ch_faults_losses(ChFaults *faults)
{
	return g_atomic_int_get(&faults->losses);
}

void ch_faults_add_loss(ChFaults *faults)
{
	g_atomic_int_inc(&faults->losses);
}

bool ch_skip_damage(const struct store_query *query, const char *what, GError **error)
{
	GError *failure = NULL;

	unpack_fail(&failure, what);
	if (damage_skip(query, &failure))
		return true;
	g_propagate_error(error, failure);
	return false;
}

bool ch_faults_skip(ChFaults *faults, struct ch_fault fault, const struct store_query *query,
		    GError **error)
{
	ch_faults_add(faults, fault);
	return ch_skip_damage(query, lacks[fault.kind], error);
}

char *ch_fault_describe(const struct ch_fault *fault)
{
	if (fault->kind == CH_BAD_ROW)
		return g_strdup_printf("the row of %s with the checksum %" PRIu64, fault->table,
				       fault->checksum);
	return g_strdup_printf("the %s of the source %016" PRIx64 " at %s, in tier %" PRIu64,
			       lacks[fault->kind], fault->place.source,
			       tally_time_text(fault->place.ns).text,
			       fault->place.tier % CH_RAW_TIER);
}
