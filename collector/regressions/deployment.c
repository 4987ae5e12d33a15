#include "collector/regressions/deployment.h"

#include <math.h>

#include "collector/store/labels.h"

/* A version has changed if a value gained this share of the group's weight. */
#define LEAST_GAIN 0.1
/* A host that has less than this share of its other weight on one side of a step came or went. */
#define TRACE 0.1
#define ENTRY_BYTES 256

const char *const version_labels[VERSION_LABELS] = {
	[VERSION_BUILD_ID] = "build_id", [VERSION_SERVICE] = "service_version"
};

/* Each table leads from a text to its weights in the buckets. */
struct Deployment {
	const struct grid_query *query;
	GHashTable *machines, *versions[VERSION_LABELS];
	GHashTable *sources;
	double weights[DEPLOYMENT_BUCKETS];
	size_t n_entries;
};

static GHashTable *new_table(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void deployment_free(Deployment *deployment)
{
	g_hash_table_unref(deployment->machines);
	g_hash_table_unref(deployment->sources);
	for (int label = 0; label < VERSION_LABELS; label++)
		g_hash_table_unref(deployment->versions[label]);
	g_free(deployment);
}

static void add_weight(Deployment *deployment, GHashTable *table, const char *key, size_t bucket,
		       double weight)
{
	double *weights = g_hash_table_lookup(table, key);

	if (!weights) {
		weights = g_new0(double, DEPLOYMENT_BUCKETS);
		g_hash_table_insert(table, g_strdup(key), weights);
		deployment->n_entries++;
	}
	weights[bucket] += weight;
}

static bool take_facts(void *context, const struct store_series_facts *row, GError **error)
{
	Deployment *deployment = context;
	const struct grid_query *query = deployment->query;
	const struct source_info *source =
		source_list_find(query->answer->sources, row->source->id);
	size_t bucket = (row->bucket_ns - query->range.from_ns) / query->range.step_ns;
	double weight = row->facts.sum[SUM_KEPT_WEIGHT];

	if (!source || bucket >= DEPLOYMENT_BUCKETS || !weight)
		return true;
	for (size_t i = 0; query->by[i]; i++)
		if (!g_str_equal(labels_value(query->by[i], row->source, &row->labels, ""),
				 query->only_group[i]))
			return true;
	deployment->weights[bucket] += weight;
	g_hash_table_add(deployment->sources, (void *)source);
	add_weight(deployment, deployment->machines, source->machine, bucket, weight);
	for (int label = 0; label < VERSION_LABELS; label++)
		add_weight(deployment, deployment->versions[label],
			   labels_value(version_labels[label], row->source, &row->labels, ""),
			   bucket, weight);
	return selection_check(query->answer->selection, deployment->n_entries * ENTRY_BYTES,
			       error);
}

Deployment *deployment_read(const struct grid_query *query, GError **error)
{
	const Selection *selection = query->answer->selection;
	struct store_query stepped = selection->query;
	g_autoptr(Deployment) deployment = g_new0(Deployment, 1);

	*deployment = (Deployment){ query, new_table(), .sources = g_hash_table_new(NULL, NULL) };
	for (int label = 0; label < VERSION_LABELS; label++)
		deployment->versions[label] = new_table();
	stepped.from_ns = query->range.from_ns;
	stepped.step_ns = query->range.step_ns;
	stepped.to_ns = stepped.from_ns + DEPLOYMENT_BUCKETS * stepped.step_ns;
	return store_series_facts(selection->context->store, &stepped, take_facts, deployment,
				  error)
		       ? g_steal_pointer(&deployment)
		       : NULL;
}

/* The share that a value gained by that bucket. NaN if a bucket is empty. */
static double gain_by(const Deployment *deployment, const double *weights, int bucket)
{
	return weights[bucket] / deployment->weights[bucket] -
	       weights[BEFORE_STEP] / deployment->weights[BEFORE_STEP];
}

double deployment_version_change(const Deployment *deployment, int label,
				 struct version_change *change)
{
	const char *gainer = NULL, *loser = NULL;
	double most = LEAST_GAIN, least = 0;
	GHashTableIter each;
	void *value, *weights;

	g_hash_table_iter_init(&each, deployment->versions[label]);
	while (g_hash_table_iter_next(&each, &value, &weights)) {
		double gain = gain_by(deployment, weights, AFTER_STEP);

		gainer = gain > most ? value : gainer;
		loser = gain < least ? value : loser;
		most = fmax(most, gain);
		least = fmin(least, gain);
	}
	if (!gainer || !loser)
		return NAN;
	*change = (struct version_change){ g_strdup(loser), g_strdup(gainer) };
	return gain_by(deployment, g_hash_table_lookup(deployment->versions[label], gainer),
		       DURING_STEP) /
	       most;
}

size_t deployment_count_hosts(const Deployment *deployment, int bucket)
{
	GHashTableIter each;
	size_t n_hosts = 0;
	void *weights;

	g_hash_table_iter_init(&each, deployment->machines);
	while (g_hash_table_iter_next(&each, NULL, &weights))
		n_hosts += ((double *)weights)[bucket] > 0;
	return n_hosts;
}

GHashTable *deployment_passing_sources(const Deployment *deployment)
{
	GHashTable *passing = g_hash_table_new(NULL, NULL);
	GHashTableIter each;
	void *source;

	g_hash_table_iter_init(&each, deployment->sources);
	while (g_hash_table_iter_next(&each, &source, NULL)) {
		const double *weights = g_hash_table_lookup(
			deployment->machines, ((struct source_info *)source)->machine);

		if (fmin(weights[BEFORE_STEP], weights[AFTER_STEP]) <=
		    TRACE * fmax(weights[BEFORE_STEP], weights[AFTER_STEP]))
			g_hash_table_add(passing, source);
	}
	return passing;
}
