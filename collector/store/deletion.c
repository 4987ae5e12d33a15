/*
 * A selector that is harmless in a query can be ruinous here: a missing label reads as "", a slip
 * in a term with != selects everything, and a term about samples selects every source that has such
 * samples. So each term must say what to erase, the request is judged against the sources that the
 * store has, and the tombstone lists those that it selects by id.
 */
#include "collector/store/deletion.h"

#include "collector/store/eraser.h"
#include "tally/base/text.h"

/* A source that has not ended, and whose last window is this recent, may yet send more. */
#define MAY_BE_LIVE_NS (3600 * NS_PER_S)
/* How long a request waits for space and names to go, once the data has left every answer. */
#define PURGE_WAIT_NS (5 * NS_PER_S)

struct selected {
	struct erased_source erased;
	int64_t first_start_ns, last_end_ns;
	bool ended;
	u128 windows;
};

typedef struct {
	const struct deletion_request *request;
	DeletionReport *report;
	int64_t now_ns;
	int64_t from_ns, to_ns;		    /* as asked for, with FOR_EVER_NS for no end */
	int64_t outer_from_ns, outer_to_ns; /* widened to the finest buckets that are kept */
	GHashTable *label_names;	    /* of all sources */
	GHashTable *selected;		    /* by id */
} Plan;

static void selected_free(void *selected)
{
	g_bytes_unref(((struct selected *)selected)->erased.labels);
	g_free(selected);
}

static void plan_clear(Plan *plan)
{
	g_hash_table_unref(plan->label_names);
	g_hash_table_unref(plan->selected);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

static GHashTable *names_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void add_name(void *name, void *unused, void *names)
{
	if (!g_hash_table_contains(names, name))
		g_hash_table_add(names, g_strdup(name));
}

void deletion_report_clear(DeletionReport *report)
{
	g_clear_pointer(&report->hosts, g_hash_table_unref);
	g_clear_pointer(&report->captures, g_hash_table_unref);
}

static bool check_no_sample_label(const TallySelector *match, const Source *source, GError **error)
{
	for (const char *const *name = tally_selector_labels(match); *name; name++)
		if (g_strv_contains(source->sample_labels, *name))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"match names '%s', which is a label of single samples on the host "
				"%s, but only whole windows can be erased\n"
				"  select by host, agent, capture or an agent's own labels",
				*name, source->host);
	return true;
}

static bool check_request(const struct deletion_request *request, GError **error)
{
	const char *const *labels = tally_selector_labels(request->match);

	if (request->match ? !*labels : !request->captures)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "say whose data to erase, with match or capture\n"
				  "  for that of every host, give match=host=~.+");
	for (size_t i = 0; labels[i]; i++)
		if (!tally_selector_term_is_positive(request->match, i))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the term about '%s' has != or !~, or accepts an empty "
					  "value, so a slip in it could erase everything\n"
					  "  name what to erase, as in host=web-1 or host=~web-.+",
					  labels[i]);
	return request->from_ns < request->to_ns ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the range is empty\n  put 'from' before 'to'");
}

static bool note_labels(void *context, const struct store_span *span, GError **error)
{
	Plan *plan = context;

	g_hash_table_foreach(span->source->labels, add_name, plan->label_names);
	for (const char *const *name = span->source->sample_labels; *name; name++)
		add_name((char *)*name, NULL, plan->label_names);
	return true;
}

static bool check_labels_exist(Store *store, Plan *plan, GError **error)
{
	g_autofree const char **known = NULL;

	if (!store_spans(store, &(struct store_query){ .deadline_ns = plan->request->deadline_ns },
			 note_labels, plan, error))
		return false;
	known = (const char **)g_hash_table_get_keys_as_array(plan->label_names, NULL);
	for (const char *const *name = tally_selector_labels(plan->request->match); *name; name++) {
		if (tally_label_is_builtin(*name) ||
		    g_hash_table_contains(plan->label_names, *name))
			continue;

		const char *nearest = tally_text_nearest(*name, known);

		return tally_fail(error, TALLY_ERROR_INVALID,
				  "match names '%s', but no stored data has such a label\n  %s%s%s",
				  *name, nearest ? "did you mean '" : "GET /v1/labels lists them",
				  nearest ?: "", nearest ? "'?" : "");
	}
	return true;
}

static bool select_source(void *context, const struct store_span *span, GError **error)
{
	Plan *plan = context;
	const Source *source = span->source;
	const TallySelector *match = plan->request->match;
	struct selected *selected;

	if (!check_no_sample_label(match, source, error))
		return false;
	if (span->first_start_ns >= plan->to_ns || span->last_end_ns < plan->from_ns)
		return true;
	selected = g_new(struct selected, 1);
	*selected = (struct selected){ erased_source_of(source), span->first_start_ns,
				       span->last_end_ns, span->ended };
	g_hash_table_insert(plan->selected, &selected->erased.id, selected);
	return true;
}

static bool fail_for_cut_bucket(const char *parameter, int64_t ns, int64_t precision_ns,
				GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "'%s' is %s, but data of that age is kept only in buckets of %s, which "
			  "cannot be split\n  give %s or %s",
			  parameter, tally_time_text(ns).text,
			  tally_duration_text(precision_ns).text,
			  tally_time_text(align_down(ns, precision_ns)).text,
			  tally_time_text(align_up(ns, precision_ns)).text);
}

static bool count_facts(void *context, const struct store_facts *row, GError **error)
{
	Plan *plan = context;
	DeletionReport *report = plan->report;
	struct selected *selected = g_hash_table_lookup(plan->selected, &row->source->id);
	int64_t start_ns = row->facts.low[LOW_START_NS], end_ns = row->facts.high[HIGH_END_NS];
	u128 windows = row->facts.sum[SUM_WINDOWS];

	if (!selected)
		return true;
	report->n_sources += !selected->windows;
	if (windows > selected->windows) {
		report->windows += windows - selected->windows;
		selected->windows = windows;
	}
	report->samples += row->primary ? row->facts.sum[SUM_KEPT] : 0;
	report->first_ns = MIN(report->first_ns ?: start_ns, start_ns);
	report->last_ns = MAX(report->last_ns, end_ns);
	add_name((char *)row->source->host, NULL, report->hosts);
	add_name((char *)row->source->capture, NULL, report->captures);
	return true;
}

static bool is_selected(const void *selected, uint64_t id)
{
	return g_hash_table_contains((GHashTable *)selected, &id);
}

/* Fills the report, and fails if the range cuts a bucket in which it leaves selected data out. */
static bool count_data(Store *store, Plan *plan, GError **error)
{
	const DeletionReport *report = plan->report;
	struct store_query query = { .captures = plan->request->captures,
				     .deadline_ns = plan->request->deadline_ns,
				     .keeps_source = is_selected,
				     .keeps_context = plan->selected };
	int64_t from_precision_ns, to_precision_ns;
	struct horizons horizons;

	if (!store_horizons(store, &horizons, error))
		return false;
	if (plan->from_ns <= horizons_oldest(&horizons))
		plan->from_ns = 0;
	from_precision_ns = tiers_precision_ns(&horizons, plan->from_ns);
	to_precision_ns = tiers_precision_ns(&horizons, plan->to_ns);
	query.from_ns = plan->outer_from_ns = align_down(plan->from_ns, from_precision_ns);
	query.to_ns = plan->outer_to_ns = align_up(plan->to_ns, to_precision_ns);
	if (!store_facts(store, &query, count_facts, plan, error))
		return false;
	if (report->n_sources && report->first_ns < plan->from_ns)
		return fail_for_cut_bucket("from", plan->from_ns, from_precision_ns, error);
	if (plan->outer_to_ns != plan->to_ns && report->last_ns > plan->to_ns)
		return fail_for_cut_bucket("to", plan->to_ns, to_precision_ns, error);
	return true;
}

/* The range never reaches past both the present and the source's data, so that it can go on. */
static void set_range(const Plan *plan, struct selected *source)
{
	struct erased_source *erased = &source->erased;
	bool may_be_live = !source->ended && source->last_end_ns > plan->now_ns - MAY_BE_LIVE_NS;
	int64_t after_data_ns = MAX(source->last_end_ns, source->first_start_ns + 1);

	erased->from_ns = plan->outer_from_ns;
	erased->to_ns = MIN(plan->outer_to_ns, MAX(plan->now_ns, after_data_ns));
	erased->gap_from_ns = MAX(erased->from_ns, source->first_start_ns);
	erased->gap_to_ns = may_be_live ? erased->to_ns : MIN(erased->to_ns, after_data_ns);
	/* It will send nothing later, so no bucket needs to be summed anew. */
	if (source->ended && source->last_end_ns < plan->outer_to_ns)
		erased->to_ns = FOR_EVER_NS;
}

static Tombstone *make_tombstone(Plan *plan)
{
	Tombstone *tombstone = tombstone_new(TOMBSTONE_DELETION, TOMBSTONE_ERASING);
	struct selected *source;
	GHashTableIter each;

	for (g_hash_table_iter_init(&each, plan->selected);
	     g_hash_table_iter_next(&each, NULL, (void **)&source);) {
		set_range(plan, source);
		if (source->erased.gap_from_ns >= source->erased.gap_to_ns)
			continue;
		tombstone_add(tombstone, &source->erased);
		source->erased.labels = NULL;
	}
	return tombstone;
}

static bool erase(Store *store, Plan *plan, GError **error)
{
	g_autoptr(Tombstone) tombstone = make_tombstone(plan);
	int64_t deadline_ns = plan->request->deadline_ns;

	plan->report->erased = !tombstone->n_sources;
	if (!tombstone->n_sources)
		return true;
	if (!eraser_submit(store, tombstone, error))
		return false;
	g_strlcpy(plan->report->id, tombstone->key, sizeof(plan->report->id));
	/* From here on maintenance tries again whatever fails, and reports it. */
	plan->report->erased =
		eraser_finish(store, tombstone, TOMBSTONE_PURGING, deadline_ns, NULL) == STEP_DONE;
	if (plan->report->erased)
		eraser_finish(store, tombstone, TOMBSTONE_SETTLING,
			      tally_monotonic_ns() + PURGE_WAIT_NS, NULL);
	return true;
}

bool deletion_run(Store *store, const struct deletion_request *request, DeletionReport *report,
		  GError **error)
{
	const struct store_query selection = { .captures = request->captures,
					       .match = request->match,
					       .deadline_ns = request->deadline_ns };
	g_auto(Plan) plan = { request,
			      report,
			      tally_unix_ns(),
			      CLAMP(request->from_ns, 0, FOR_EVER_NS),
			      CLAMP(request->to_ns, 0, FOR_EVER_NS),
			      .label_names = names_new(),
			      .selected = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
								selected_free) };

	*report = (DeletionReport){ .hosts = names_new(), .captures = names_new() };
	return check_request(request, error) && check_labels_exist(store, &plan, error) &&
	       store_spans(store, &selection, select_source, &plan, error) &&
	       count_data(store, &plan, error) && (request->dry_run || erase(store, &plan, error));
}
