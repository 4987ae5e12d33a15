/*
 * A program is one executable of one service, and a version is its build ID and its service_version
 * together. A version is marked where it appears after an absence that chance cannot explain: had
 * it run all along, at its usual share of the program's samples, it would have had many. So a
 * rollback is marked, and a canary that is seldom sampled is not marked again and again.
 */
#include "collector/annotations/deploys.h"

#include "collector/store/tiers.h"

#define MAX_BUCKETS 256
#define MIN_MISSED_SAMPLES 10
#define SHOWN_BUILD_ID_DIGITS 12

enum label { SERVICE, EXE, BUILD_ID, VERSION, LABELS };

static const char *const labels[LABELS + 1] = { "service_name", "exe", "build_id",
						"service_version" };

/* The samples of one version, or of all versions of a program. */
struct samples {
	GStrv values;
	float in[MAX_BUCKETS + 1];
	const struct samples *program; /* NULL in a program */
};

struct search {
	const Selection *selection;
	struct store_query query;
	GHashTable *samples; /* by the values that name them */
};

static void samples_free(void *data)
{
	g_strfreev(((struct samples *)data)->values);
	g_free(data);
}

static struct samples *samples_of(struct search *search, const char *const *values, size_t n_values)
{
	g_autoptr(GString) key = g_string_new(NULL);
	g_autoptr(GStrvBuilder) copies = g_strv_builder_new();

	for (size_t i = 0; i < n_values; i++)
		g_string_append_printf(key, "%zu:%s", strlen(values[i]), values[i]);

	struct samples *samples = g_hash_table_lookup(search->samples, key->str);

	if (samples)
		return samples;
	for (size_t i = 0; i < n_values; i++)
		g_strv_builder_add(copies, values[i]);
	samples = g_new0(struct samples, 1);
	samples->values = g_strv_builder_end(copies);
	g_hash_table_insert(search->samples, g_strdup(key->str), samples);
	return samples;
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct search *search = context;
	const char *const *values = group->values;
	int64_t bucket = group->bucket_ns / search->query.step_ns -
			 search->query.from_ns / search->query.step_ns;

	if (!*values[SERVICE] || (!*values[BUILD_ID] && !*values[VERSION]))
		return true;

	struct samples *program = samples_of(search, values, BUILD_ID),
		       *version = samples_of(search, values, LABELS);

	version->program = program;
	for (size_t i = 0; i < group->n_rows; i++) {
		program->in[bucket] += (float)group->rows[i].samples;
		version->in[bucket] += (float)group->rows[i].samples;
	}
	return selection_check(search->selection,
			       g_hash_table_size(search->samples) * sizeof(struct samples), error);
}

static Annotation *mark(const struct samples *version, int64_t unix_ns)
{
	char *const *values = version->values;
	Annotation *annotation = g_new0(Annotation, 1);
	GString *text = g_string_new(values[SERVICE]), *match = g_string_new("service_name=\"");

	if (*values[VERSION])
		g_string_append_printf(text, " %s", values[VERSION]);
	if (*values[BUILD_ID])
		g_string_append_printf(text, ", build %.*s", SHOWN_BUILD_ID_DIGITS,
				       values[BUILD_ID]);
	for (const char *at = values[SERVICE]; *at; at++)
		g_string_append_printf(match, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
	annotation->unix_ns = unix_ns;
	annotation->text = g_string_free(text, false);
	annotation->match = g_string_free(g_string_append_c(match, '"'), false);
	return annotation;
}

static void mark_arrivals(const struct samples *version, const struct store_query *query,
			  GPtrArray *annotations)
{
	double own = 0, beside = 0, absent = 0;

	for (size_t i = 0; i <= MAX_BUCKETS; i++) {
		own += version->in[i];
		beside += version->in[i] > 0 ? version->program->in[i] : 0;
	}
	for (size_t i = 0; i <= MAX_BUCKETS; i++) {
		if (version->in[i] > 0 && absent * own / beside >= MIN_MISSED_SAMPLES)
			g_ptr_array_add(annotations,
					mark(version, align_down(query->from_ns, query->step_ns) +
							      (int64_t)i * query->step_ns));
		absent = version->in[i] > 0 ? 0 : absent + version->program->in[i];
	}
}

/* A multiple of the widest tier that is no wider than it need be, since that reads least. */
static int64_t choose_step(const struct store_query *query)
{
	int64_t least_ns = (query->to_ns - query->from_ns) / MAX_BUCKETS + 1;
	unsigned tier = TOP_TIER;

	while (tier && tiers[tier].width_ns > 4 * least_ns)
		tier--;
	return align_up(least_ns, MAX(tiers[tier].width_ns, query->resolution_ns));
}

bool deploys_find(const Selection *selection, GPtrArray *annotations, GError **error)
{
	g_autoptr(GHashTable) samples =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, samples_free);
	struct search search = { selection, selection->query, samples };
	GHashTableIter each;
	void *version;

	search.query.step_ns = choose_step(&search.query);
	search.query.only_imports = selection->imports == IMPORTS_ONLY;
	search.query.without_imports = !search.query.only_imports;
	if (!store_stacks(selection->context->store, &search.query, labels, NULL, add_group,
			  &search, error))
		return false;
	g_hash_table_iter_init(&each, samples);
	while (g_hash_table_iter_next(&each, NULL, &version))
		if (((struct samples *)version)->program)
			mark_arrivals(version, &search.query, annotations);
	return true;
}
