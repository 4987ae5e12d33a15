#include "collector/query/levels.h"

#include <math.h>
#include <xxhash.h>

#include "collector/query/grouping.h"
#include "collector/query/measure.h"
#include "collector/query/replicas.h"

/* An average has about 64 bits, which leaves 32 for adding averages. */
#define FRACTION_BITS 32
#define ONE ((u128)1 << FRACTION_BITS)

struct subject_of_source {
	uint64_t source_id;
	uint64_t subject; /* a hash of the source's labels, host and capture among them */
};

struct snapshot_count {
	uint64_t subject, event;
	int64_t bucket_ns;
	struct pushed_snapshots snapshots; /* only their count, unless they are pushed */
	bool pushed;
	struct tally_range life; /* within the bucket */
	uint64_t times;		 /* that its average counts, in fixed point */
};

/* When the pushed subjects of one event lived, within a bucket. */
struct lives {
	uint64_t event;
	int64_t bucket_ns;
	struct tally_range range;
	double sum_ns;
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t hash_labels(GHashTable *labels)
{
	GHashTableIter iter;
	void *name, *value;
	uint64_t hash = 0;

	g_hash_table_iter_init(&iter, labels);
	while (g_hash_table_iter_next(&iter, &name, &value))
		hash += hash_text(value, hash_text(name, 0));
	return hash;
}

Snapshots snapshots_new(void)
{
	Snapshots snapshots;

	tally_intern_init(&snapshots.subjects, sizeof(uint64_t), sizeof(struct subject_of_source));
	tally_intern_init(&snapshots.counts, offsetof(struct snapshot_count, snapshots),
			  sizeof(struct snapshot_count));
	return snapshots;
}

void snapshots_clear(Snapshots *snapshots)
{
	tally_intern_clear(&snapshots->subjects);
	tally_intern_clear(&snapshots->counts);
}

static void *find_or_add(struct tally_intern *table, const void *key)
{
	uint32_t index = tally_intern_add(table, key);

	return tally_intern_row(table, index);
}

struct counting {
	Snapshots *snapshots;
	const struct store_query *query;
};

static void add_snapshots(struct pushed_snapshots *snapshots, const struct tally_facts *facts)
{
	snapshots->count += facts->sum[SUM_SNAPSHOTS];
	snapshots->covered_ns += (double)facts->sum[SUM_COVERED_NS];
	snapshots->first_ns =
		MIN(snapshots->first_ns ?: INT64_MAX, (int64_t)facts->low[LOW_START_NS]);
	snapshots->end_ns = MAX(snapshots->end_ns, (int64_t)facts->high[HIGH_END_NS]);
}

static bool count_snapshots(void *context, const struct store_facts *row, GError **error)
{
	const struct counting *counting = context;
	Snapshots *snapshots = counting->snapshots;
	const int64_t buckets[] = { row->bucket_ns, WHOLE_RANGE };
	struct subject_of_source *source;

	if (!row->primary || !measure_is_level(row->measure))
		return true;
	source = find_or_add(&snapshots->subjects, &row->source->id);
	source->subject = source->subject ?: hash_labels(row->source->labels);
	for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++) {
		struct snapshot_count key = { source->subject, hash_text(row->event, 0),
					      buckets[i] };
		struct snapshot_count *counted = find_or_add(&snapshots->counts, &key);

		counted->pushed = row->source->pushed;
		counted->times = ONE;
		add_snapshots(&counted->snapshots, &row->facts);
	}
	return store_query_check(counting->query, tally_intern_bytes(&snapshots->counts), error);
}

static struct lives *lives_in(struct tally_intern *table, uint64_t event, int64_t bucket_ns)
{
	return find_or_add(table, &(struct lives){ event, bucket_ns });
}

static void add_life(struct lives *lives, struct tally_range life)
{
	lives->range.from_ns = MIN(lives->range.from_ns ?: INT64_MAX, life.from_ns);
	lives->range.to_ns = MAX(lives->range.to_ns, life.to_ns);
	lives->sum_ns += (double)(life.to_ns - life.from_ns);
}

/* Sets its life, and counts it once for each of its processes. */
static void place_pushed(struct snapshot_count *row, const struct pushed_snapshots *all,
			 struct tally_range everyone, const struct store_query *query)
{
	double replicas = replicas_count(all);

	row->life = replicas_life_among(all, everyone);
	if (row->bucket_ns != WHOLE_RANGE && query->step_ns) {
		struct tally_range bucket = { MAX(row->bucket_ns, query->from_ns),
					      MIN(row->bucket_ns + query->step_ns, query->to_ns) };

		row->life.from_ns = MAX(row->life.from_ns, bucket.from_ns);
		row->life.to_ns = MAX(MIN(row->life.to_ns, bucket.to_ns), row->life.from_ns + 1);
		replicas = replicas_count_in(&row->snapshots, bucket, all);
	}
	row->times = (uint64_t)(fmin(replicas, UINT32_MAX) * ONE);
}

static void weigh_pushed(Snapshots *snapshots, const struct store_query *query)
{
	struct snapshot_count *rows = tally_intern_row(&snapshots->counts, 0);
	size_t n_rows = snapshots->counts.n_rows;
	struct tally_intern ever, by_bucket;

	tally_intern_init(&ever, offsetof(struct lives, range), sizeof(struct lives));
	tally_intern_init(&by_bucket, offsetof(struct lives, range), sizeof(struct lives));
	for (size_t i = 0; i < n_rows; i++)
		if (rows[i].pushed && rows[i].bucket_ns == WHOLE_RANGE)
			add_life(lives_in(&ever, rows[i].event, WHOLE_RANGE),
				 replicas_life(&rows[i].snapshots));
	for (size_t i = 0; i < n_rows; i++) {
		struct snapshot_count key = { rows[i].subject, rows[i].event, WHOLE_RANGE };

		if (!rows[i].pushed)
			continue;
		place_pushed(&rows[i], &rows[tally_intern_find(&snapshots->counts, &key)].snapshots,
			     lives_in(&ever, key.event, WHOLE_RANGE)->range, query);
		add_life(lives_in(&by_bucket, key.event, rows[i].bucket_ns), rows[i].life);
	}
	for (size_t i = 0; i < n_rows; i++) {
		if (!rows[i].pushed)
			continue;

		const struct lives *all = lives_in(&by_bucket, rows[i].event, rows[i].bucket_ns);
		/* A pause in which none lived is unknown, and not zero. */
		double all_ns = fmin((double)(all->range.to_ns - all->range.from_ns), all->sum_ns);
		double own_ns = (double)(rows[i].life.to_ns - rows[i].life.from_ns);

		if (own_ns < all_ns)
			rows[i].times = (uint64_t)ceil((double)rows[i].times * own_ns / all_ns);
	}
	tally_intern_clear(&ever);
	tally_intern_clear(&by_bucket);
}

bool snapshots_read(Snapshots *snapshots, Store *store, const struct store_query *query,
		    GError **error)
{
	if (!store_facts(store, query, count_snapshots, &(struct counting){ snapshots, query },
			 error))
		return false;
	if (snapshots->counts.n_rows)
		weigh_pushed(snapshots, query);
	return true;
}

/* NULL if it is not known. */
static const struct snapshot_count *count_of(const Snapshots *snapshots, uint64_t source_id,
					     const char *event, int64_t bucket_ns)
{
	struct snapshot_count key = { .event = hash_text(event, 0), .bucket_ns = bucket_ns };
	uint32_t index = tally_intern_find(&snapshots->subjects, &source_id);

	if (index == TALLY_ABSENT)
		return NULL;
	key.subject =
		((const struct subject_of_source *)tally_intern_row(&snapshots->subjects, index))
			->subject;
	index = tally_intern_find(&snapshots->counts, &key);
	return index == TALLY_ABSENT ? NULL : tally_intern_row(&snapshots->counts, index);
}

/* It rounds up, so that parts which add up to a whole number never fall just short of it. */
static u128 divide(u128 value, const struct snapshot_count *counted)
{
	uint64_t count = counted ? counted->snapshots.count : 0;
	u128 mean = count ? value / count * ONE + (value % count * ONE + count - 1) / count : 0;

	return count ? mean / ONE * counted->times + mean % ONE * counted->times / ONE : 0;
}

u128 snapshots_divide(const Snapshots *snapshots, uint64_t source_id, const char *event,
		      int64_t bucket_ns, u128 value)
{
	return divide(value, count_of(snapshots, source_id, event, bucket_ns));
}

u128 level_round(u128 fixed_point)
{
	return (fixed_point + ONE / 2) / ONE;
}

/* Rows are keyed and rounded by content, so the result does not depend on the store's order. */
struct average_row {
	int64_t bucket_ns;
	uint64_t values_hash, stack_hash;
	struct store_weight sum; /* in fixed point */
	char **values;
};

struct StackAverage {
	const struct store_query *query;
	Snapshots snapshots;
	GArray *stack_hashes; /* by node */
	GHashTable *values;   /* from their hash */
	struct tally_intern rows;
};

StackAverage *stack_average_new(Store *store, const struct store_query *query, GError **error)
{
	g_autoptr(StackAverage) average = g_new(StackAverage, 1);

	average->query = query;
	average->snapshots = snapshots_new();
	average->stack_hashes = g_array_new(false, true, sizeof(uint64_t));
	average->values = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
						(GDestroyNotify)g_strfreev);
	tally_intern_init(&average->rows,
			  offsetof(struct average_row, stack_hash) + sizeof(uint64_t),
			  sizeof(struct average_row));
	return snapshots_read(&average->snapshots, store, query, error) ? g_steal_pointer(&average)
									: NULL;
}

void stack_average_free(StackAverage *average)
{
	snapshots_clear(&average->snapshots);
	g_array_unref(average->stack_hashes);
	g_hash_table_unref(average->values);
	tally_intern_clear(&average->rows);
	g_free(average);
}

static const uint64_t *hash_stacks(StackAverage *average, const TallyTree *tree)
{
	size_t n_nodes, n_functions, known = average->stack_hashes->len;
	const struct tally_tree_node *nodes = tally_tree_nodes(tree, &n_nodes);
	const struct tally_function *functions = tally_tree_functions(tree, &n_functions);
	uint64_t *hashes = (uint64_t *)g_array_set_size(average->stack_hashes, n_nodes)->data;

	for (size_t node = MAX(known, 1); node < n_nodes; node++) {
		const struct tally_function *function = &functions[nodes[node].function];
		const uint64_t numbers[] = { hashes[nodes[node].parent], function->kind,
					     function->start };
		uint64_t hash = XXH3_64bits(numbers, sizeof(numbers));

		hashes[node] =
			hash_text(function->name,
				  hash_text(function->file, hash_text(function->build_id, hash)));
	}
	return hashes;
}

static char **intern_values(StackAverage *average, const char *const *values, size_t n_values,
			    uint64_t *hash)
{
	char **copy;

	for (size_t i = 0; i < n_values; i++)
		*hash = hash_text(values[i], *hash);
	copy = g_hash_table_lookup(average->values, hash);
	if (copy)
		return copy;
	copy = g_new0(char *, n_values + 1);
	for (size_t i = 0; i < n_values; i++)
		copy[i] = g_strdup(values[i]);
	g_hash_table_insert(average->values, g_memdup2(hash, sizeof(*hash)), copy);
	return copy;
}

bool stack_average_add(StackAverage *average, uint64_t source_id, const struct store_group *group,
		       size_t n_values, const TallyTree *tree, GError **error)
{
	const struct snapshot_count *count =
		count_of(&average->snapshots, source_id, average->query->event,
			 average->query->step_ns ? group->bucket_ns : WHOLE_RANGE);
	const uint64_t *hashes = tree ? hash_stacks(average, tree) : NULL;
	struct average_row key = { .bucket_ns = group->bucket_ns };
	char **values = intern_values(average, group->values, n_values, &key.values_hash);

	for (size_t i = 0; i < group->n_rows; i++) {
		const struct store_weight *weight = &group->rows[i];
		struct average_row *row;

		key.stack_hash = hashes ? hashes[weight->node] : weight->node;
		row = find_or_add(&average->rows, &key);
		row->values = values;
		row->sum.node = weight->node;
		row->sum.samples += divide(weight->samples, count);
		row->sum.weight += divide(weight->weight, count);
	}
	return store_query_check(
		average->query,
		tally_intern_bytes(&average->rows) + (tree ? tally_tree_bytes(tree) : 0), error);
}

static int compare_rows(const void *left, const void *right)
{
	const struct average_row *a = left, *b = right;

	return COMPARE(a->bucket_ns, b->bucket_ns) ?: COMPARE(a->values_hash, b->values_hash) ?: COMPARE(a->stack_hash, b->stack_hash);
}

/* Rounding each of many small averages by itself would lose them all, so fractions carry over. */
static u128 round_with_carry(u128 fixed_point, u128 *carry)
{
	u128 sum = fixed_point + *carry;

	*carry = sum % ONE;
	return sum / ONE;
}

bool stack_average_finish(StackAverage *average, store_group_fn each, void *context, GError **error)
{
	struct average_row *rows = tally_intern_row(&average->rows, 0);
	size_t n_rows = average->rows.n_rows;
	u128 samples_carry = 0, weight_carry = 0;

	if (n_rows)
		qsort(rows, n_rows, sizeof(*rows), compare_rows);
	for (size_t i = 0; i < n_rows; i++) {
		struct store_group group = { (const char *const *)rows[i].values, rows[i].bucket_ns,
					     &rows[i].sum, 1 };

		if (!i || rows[i].bucket_ns != rows[i - 1].bucket_ns)
			samples_carry = weight_carry = ONE / 2;
		rows[i].sum.samples = round_with_carry(rows[i].sum.samples, &samples_carry);
		rows[i].sum.weight = round_with_carry(rows[i].sum.weight, &weight_carry);
		if (!each(context, &group, error))
			return false;
	}
	return true;
}

struct reader {
	StackAverage *average;
	const TallyTree *tree;
	size_t n_labels; /* of the caller's; the source's id follows them */
};

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	const struct reader *reader = context;
	uint64_t source_id = g_ascii_strtoull(group->values[reader->n_labels], NULL, 16);

	return stack_average_add(reader->average, source_id, group, reader->n_labels, reader->tree,
				 error);
}

bool levels_read_stacks(Store *store, const struct store_query *query, struct store_measure measure,
			const char *const *by, TallyTree *tree, store_group_fn each, void *context,
			GError **error)
{
	const char *by_source[MAX_BY_LABELS + 3] = { NULL }; /* `by` may have the process too */
	g_autoptr(StackAverage) average = NULL;
	struct reader reader = { .tree = tree };

	if (!measure_is_level(measure))
		return store_stacks(store, query, by, tree, each, context, error);
	for (; by && by[reader.n_labels]; reader.n_labels++)
		by_source[reader.n_labels] = by[reader.n_labels];
	by_source[reader.n_labels] = SOURCE_ID_LABEL;
	reader.average = average = stack_average_new(store, query, error);
	return average && store_stacks(store, query, by_source, tree, add_group, &reader, error) &&
	       stack_average_finish(average, each, context, error);
}
