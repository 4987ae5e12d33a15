#include "collector/fleet/plan.h"

#include <math.h>
#include <xxhash.h>

#include "collector/fleet/triggered.h"

#define FORMAT_VERSION 2 /* version 1 ranked hosts by the agent id alone */
#define KIND_ALL "capture"
#define KIND_CURRENT "capture-current" /* a copy that expires at the deadline */

void plan_free(Plan *plan)
{
	if (!plan)
		return;
	g_free(plan->id);
	tally_order_free(plan->order);
	g_free(plan->match);
	json_decref(plan->triggered);
	tally_selector_free(plan->selector);
	g_free(plan);
}

static bool check_sample_terms(const Plan *plan, const char *const *sample_labels, GError **error)
{
	return !tally_selector_narrows_samples(plan->selector, sample_labels) ||
	       (!plan->order->include && tally_order_samples(plan->order)) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "match filters samples, which cannot go with include or with "
			  "counting\n  keep only the terms that select hosts");
}

static bool read_match(Plan *plan, const json_t *match, GError **error)
{
	if (match && !json_is_null(match) && !json_is_string(match))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "match must be a selector, such as \"host=~web-.*\"");
	if (!json_string_length(match))
		return true;
	plan->match = g_strdup(json_string_value(match));
	plan->selector = tally_selector_parse(plan->match, error);
	return plan->selector;
}

static bool read_fraction(Plan *plan, const json_t *fraction, GError **error)
{
	char *rest = "";

	if (json_is_string(fraction))
		plan->fraction = g_ascii_strtod(json_string_value(fraction), &rest);
	else
		plan->fraction =
			!fraction || json_is_null(fraction) ? 1 : json_number_value(fraction);
	return (!*rest && plan->fraction > 0 && plan->fraction <= 1) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "fraction must be a number above 0 and at most 1, such as 0.1");
}

/* In any letter case, as an order's own fields are. The result is borrowed from `request`. */
static const json_t *take_field(const json_t *request, const char *field, json_t *rest)
{
	const char *name = NULL;
	json_t *value = NULL;

	json_object_foreach ((json_t *)request, name, value)
		if (g_ascii_strcasecmp(name, field) == 0 && json_object_del(rest, name) == 0)
			return value;
	return NULL;
}

/* A stored request may have a pattern that only the first release took. It then has no selector. */
static Plan *read_request(const json_t *request, bool is_stored, GError **error)
{
	g_autoptr(Plan) plan = g_new0(Plan, 1);
	g_autoptr(json_t) order = json_copy((json_t *)request);
	const json_t *match = take_field(request, "match", order);
	const json_t *fraction = take_field(request, "fraction", order);
	g_autoptr(GError) problem = NULL;

	plan->order = tally_order_from_json(order, &problem);
	if (!plan->order) {
		tally_error_set(error, problem->code, "%s%s", problem->message,
				tally_error_cause(problem) == TALLY_ERROR_UNKNOWN_FIELD
					? "; match and fraction choose the hosts"
					: "");
		return NULL;
	}
	if (!read_match(plan, match, is_stored ? NULL : error) && !is_stored)
		return NULL;
	return read_fraction(plan, fraction, error) ? g_steal_pointer(&plan) : NULL;
}

Plan *plan_new(const json_t *request, int64_t now_unix_ns, GError **error)
{
	g_autoptr(Plan) plan = read_request(request, false, error);

	/* Every agent has these labels, so this much can be judged before any host is known. */
	if (!plan || !check_sample_terms(plan, tally_version_1_labels, error))
		return NULL;
	if (g_strcmp0(plan->order->name, TALLY_DEFAULT_CAPTURE) == 0) {
		tally_error_set(error, TALLY_ERROR_CONFLICT,
				"'%s' names the always-on capture, whose totals this one would add "
				"to\n  choose another name, or none",
				TALLY_DEFAULT_CAPTURE);
		return NULL;
	}
	plan->version = FORMAT_VERSION;
	plan->id = tally_order_make_id("fleet", now_unix_ns);
	plan->order->name = plan->order->name ?: g_strdup(plan->id);
	plan->order->duration_ns = plan->order->duration_ns ?: TALLY_DEFAULT_ORDER_NS;
	plan->created_ns = now_unix_ns;
	plan->deadline_ns = now_unix_ns + plan->order->duration_ns + PLAN_GRACE_NS;
	plan->cutoff = plan->fraction < 1 ? (int64_t)ldexp(plan->fraction, 63) : INT64_MAX;
	return g_steal_pointer(&plan);
}

char *plan_host_key(const struct plan_host *host)
{
	return g_strconcat(g_hash_table_lookup(host->labels, "agent"),
			   g_hash_table_lookup(host->labels, "host"), NULL);
}

bool plan_add_if_matching(const Plan *plan, const struct plan_host *host, GHashTable *hosts,
			  GError **error)
{
	if (!tally_selector_matches_source(plan->selector, host->labels, host->sample_labels))
		return true;
	g_hash_table_add(hosts, plan_host_key(host));
	return check_sample_terms(plan, host->sample_labels, error);
}

/* Uniform in [0, 2^63), and different for each plan, so that it is not always the same hosts. */
static int64_t rank_of(const Plan *plan, const char *key)
{
	uint64_t seed = XXH64(plan->id, strlen(plan->id), 0);

	return (int64_t)(XXH64(key, plan->version == 1 ? PLAN_ID_DIGITS : strlen(key), seed) >> 1);
}

static int compare_numbers(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

static gboolean is_past_cutoff(void *key, void *value, void *plan)
{
	return rank_of(plan, key) > ((const Plan *)plan)->cutoff;
}

void plan_draw(Plan *plan, GHashTable *hosts)
{
	g_autoptr(GArray) ranks = g_array_new(false, false, sizeof(int64_t));
	GHashTableIter each;
	void *key = NULL;

	if (plan->fraction == 1 || !g_hash_table_size(hosts))
		return;
	for (g_hash_table_iter_init(&each, hosts); g_hash_table_iter_next(&each, &key, NULL);) {
		int64_t rank = rank_of(plan, key);

		g_array_append_val(ranks, rank);
	}
	g_array_sort(ranks, compare_numbers);

	/* Less a hair, since 0.07 times 100 is a little over 7 in binary. */
	unsigned wanted = (unsigned)ceil(plan->fraction * ranks->len - 1e-9);
	plan->cutoff = g_array_index(ranks, int64_t, MAX(wanted, 1) - 1);
	g_hash_table_foreach_remove(hosts, is_past_cutoff, plan);
}

bool plan_selects(const Plan *plan, const struct plan_host *host)
{
	g_autofree char *key = plan_host_key(host);

	return (plan->selector || !plan->match) && rank_of(plan, key) <= plan->cutoff &&
	       tally_selector_matches_source(plan->selector, host->labels, host->sample_labels);
}

json_t *plan_request_json(const Plan *plan)
{
	json_t *request = tally_order_json(plan->order);

	if (plan->match)
		json_object_set_new(request, "match", json_string(plan->match));
	if (plan->fraction < 1)
		json_object_set_new(request, "fraction", json_real(plan->fraction));
	return request;
}

bool plan_save(const Plan *plan, Store *store, GError **error)
{
	g_autoptr(json_t) all = json_pack(
		"{si so sI sI sI sI sb}", "version", plan->version, "request",
		plan_request_json(plan), "cutoff", (json_int_t)plan->cutoff, "created_ns",
		(json_int_t)plan->created_ns, "deadline_ns", (json_int_t)plan->deadline_ns,
		"stopped_ns", (json_int_t)plan->stopped_ns, "failed", plan->failed);
	g_autofree char *text = json_dumps(all, JSON_COMPACT);
	g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
	const struct store_document copies[] = {
		{ KIND_ALL, plan->id, body, plan->deadline_ns + PLAN_KEPT_NS },
		{ KIND_CURRENT, plan->id, body, plan->deadline_ns },
	};

	return store_put_documents(store, copies, G_N_ELEMENTS(copies), error);
}

/* One of a later version is passed over, so that collectors can be upgraded one by one. */
static bool add_plan(void *plans, const struct store_document *document, GError **error)
{
	g_autoptr(json_t) all = json_loadb(g_bytes_get_data(document->body, NULL),
					   g_bytes_get_size(document->body), 0, NULL);
	json_int_t version = json_integer_value(json_object_get(all, "version"));
	bool known = version >= 1 && version <= FORMAT_VERSION;
	Plan *plan = known ? read_request(json_object_get(all, "request"), true, NULL) : NULL;

	if (!plan)
		return true;
	plan->id = g_strdup(document->key);
	plan->version = (int)version;
	plan->cutoff = json_integer_value(json_object_get(all, "cutoff"));
	plan->created_ns = json_integer_value(json_object_get(all, "created_ns"));
	plan->deadline_ns = json_integer_value(json_object_get(all, "deadline_ns"));
	plan->stopped_ns = json_integer_value(json_object_get(all, "stopped_ns"));
	plan->failed = json_is_true(json_object_get(all, "failed"));
	g_ptr_array_add(plans, plan);
	return true;
}

static GPtrArray *load(Store *store, const char *kind, const char *prefix, GError **error)
{
	g_autoptr(GPtrArray) plans = g_ptr_array_new_with_free_func((GDestroyNotify)plan_free);

	return store_documents(store, kind, prefix, add_plan, plans, error)
		       ? g_steal_pointer(&plans)
		       : NULL;
}

static void set_not_found(const char *id, GError **error)
{
	tally_error_set(error, TALLY_ERROR_NOT_FOUND,
			"there is no fleet capture '%.100s'\n  GET /v1/captures lists them", id);
}

Plan *plan_load(Store *store, const char *id, GError **error)
{
	g_autoptr(GPtrArray) plans = load(store, KIND_ALL, id, error);

	if (!plans || (triggered_is_id(id) && !triggered_add_plans(store, plans, error)))
		return NULL;
	for (unsigned i = 0; i < plans->len; i++)
		if (strcmp(((Plan *)plans->pdata[i])->id, id) == 0)
			return g_ptr_array_steal_index(plans, i);
	set_not_found(id, error);
	return NULL;
}

static int newest_first(const void *left, const void *right)
{
	const Plan *a = *(Plan *const *)left, *b = *(Plan *const *)right;

	return compare_numbers(&b->created_ns, &a->created_ns) ?: strcmp(a->id, b->id);
}

GPtrArray *plan_load_latest(Store *store, const char *before, GError **error)
{
	g_autoptr(GPtrArray) plans = load(store, KIND_ALL, "", error);

	if (!plans || !triggered_add_plans(store, plans, error))
		return NULL;
	g_ptr_array_sort(plans, newest_first);
	if (!before)
		return g_steal_pointer(&plans);
	for (unsigned i = 0; i < plans->len; i++)
		if (strcmp(((Plan *)plans->pdata[i])->id, before) == 0)
			return g_ptr_array_remove_range(g_steal_pointer(&plans), 0, i + 1);
	set_not_found(before, error);
	return NULL;
}

GPtrArray *plan_load_current(Store *store, GError **error)
{
	return load(store, KIND_CURRENT, "", error);
}
