/* The calls that list profile types and labels. Those of all captures are listed together. */
#include "collector/api/pyroscope/handlers.h"
#include "collector/api/pyroscope/matcher.h"
#include "collector/api/pyroscope/profile_type.h"
#include "collector/query/text_set.h"

#define MAX_MATCHERS 16
#define MAX_LABEL_NAMES 128
#define TEXT_BYTES 192 /* about what a text takes here and in the reply, besides its own bytes */

/* Distinct lists of text, in order. */
typedef struct Listing {
	Call call;
	GTree *rows; /* its keys are GStrv */
	size_t bytes;
	char **asked; /* the labels to list, as the caller wrote them */
	size_t n_asked;
} Listing;

static int compare_rows(const void *left, const void *right, void *unused)
{
	char *const *a = left, *const *b = right;

	while (*a && *b && g_str_equal(*a, *b))
		a++, b++;
	return g_strcmp0(*a, *b);
}

static Listing listing_begin(TallyRequest *request, void *context)
{
	return (Listing){ call_begin(request, context),
			  g_tree_new_full(compare_rows, NULL, (GDestroyNotify)g_strfreev, NULL) };
}

static void listing_clear(Listing *listing)
{
	call_clear(&listing->call);
	g_tree_unref(listing->rows);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listing, listing_clear)

static bool add_row(Listing *listing, const char *const *row, GError **error)
{
	if (!row[0] || g_tree_lookup_node(listing->rows, row))
		return true;
	g_tree_insert(listing->rows, g_strdupv((char **)row), NULL);
	for (; *row; row++)
		listing->bytes += TEXT_BYTES + 2 * strlen(*row);
	return call_check(&listing->call, listing->bytes, error);
}

typedef bool (*entry_fn)(Listing *listing, const Selection *selection,
			 const struct catalog_entry *entry, GError **error);

/* Calls `each` for what any of the matchers selects, or with none for everything. */
static bool list(Listing *listing, char **matchers, size_t n_matchers, struct call_range range,
		 entry_fn each, GError **error)
{
	if (n_matchers > MAX_MATCHERS || listing->n_asked > MAX_LABEL_NAMES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a call may have at most %d matchers and %d names of labels",
				  MAX_MATCHERS, MAX_LABEL_NAMES);
	for (size_t m = 0; m < MAX(n_matchers, 1); m++) {
		g_auto(Matches) matches = { 0 };

		if (!matches_find(&matches, &listing->call, n_matchers ? matchers[m] : "", range,
				  error))
			return false;
		for (size_t i = 0; i < matches.entries->len; i++)
			if (!each(listing, matches.selection, matches.entries->pdata[i], error))
				return false;
	}
	return true;
}

static bool add_type(Listing *listing, const Selection *selection,
		     const struct catalog_entry *entry, GError **error)
{
	g_autofree char *id = entry_type_id(entry);

	return add_row(listing, (const char *[]){ id, NULL }, error);
}

static GStrv label_names_of(const struct catalog_entry *entry)
{
	g_auto(GStrv) stored = text_set_sorted(entry->label_names, SIZE_MAX);
	g_autoptr(GHashTable) names = text_set_new();

	text_set_add_all(names, type_labels);
	text_set_add_all(names, (const char *const *)stored);
	return text_set_sorted(names, SIZE_MAX);
}

static bool add_label_names(Listing *listing, const Selection *selection,
			    const struct catalog_entry *entry, GError **error)
{
	g_auto(GStrv) names = label_names_of(entry);

	for (char **name = names; *name; name++)
		if (!add_row(listing, (const char *[]){ *name, NULL }, error))
			return false;
	return true;
}

/* The labels to list of one entry, in order of name. */
struct columns {
	Listing *listing;
	const char *type_id;
	GStrv names, stored_names;
};

/* A row has the name and the value of each label that is not empty. */
static bool add_label_set(void *context, const char *const *values, GError **error)
{
	const struct columns *columns = context;
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_auto(GStrv) row = NULL;

	for (size_t i = 0; columns->names[i]; i++) {
		g_autofree char *of_type = type_label_value(columns->type_id, columns->names[i]);
		const char *value = of_type ?: values[i];

		if (!*value && columns->listing->n_asked > 1 &&
		    g_str_equal(columns->stored_names[i], SERVICE_LABEL))
			value = NO_SERVICE;
		if (*value) {
			g_strv_builder_add(builder, columns->names[i]);
			g_strv_builder_add(builder, value);
		}
	}
	row = g_strv_builder_end(builder);
	return add_row(columns->listing, (const char *const *)row, error);
}

static GStrv column_names(const Listing *listing, const struct catalog_entry *entry)
{
	g_autoptr(GHashTable) names = text_set_new();

	if (!listing->n_asked)
		return label_names_of(entry);
	for (size_t i = 0; i < listing->n_asked; i++)
		text_set_add(names, listing->asked[i]);
	return text_set_sorted(names, SIZE_MAX);
}

static bool add_label_sets(Listing *listing, const Selection *selection,
			   const struct catalog_entry *entry, GError **error)
{
	g_autofree char *id = entry_type_id(entry);
	g_auto(GStrv) names = column_names(listing, entry);
	g_auto(GStrv) by = labels_stored_names(names, g_strv_length(names), error);

	return by && catalog_label_values(selection, entry, (const char *const *)by, add_label_set,
					  &(struct columns){ listing, id, names, by }, error);
}

bool call_profile_stats(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	Querier__ProfileStats stats = QUERIER__PROFILE_STATS__INIT;
	g_auto(Matches) all = { 0 };
	int64_t oldest_ns = INT64_MAX, newest_ns = 0;

	if (!call_read(&call, &querier__empty__descriptor, error) ||
	    !matches_find(&all, &call, "", (struct call_range){ 0, INT64_MAX }, error))
		return false;
	for (size_t i = 0; i < all.entries->len; i++) {
		const struct catalog_entry *entry = all.entries->pdata[i];

		oldest_ns = MIN(oldest_ns, entry->first_start_ns);
		newest_ns = MAX(newest_ns, entry->last_end_ns);
		stats.data_ingested = true;
		stats.oldest_profile_time =
			MAX(oldest_ns, all.selection->query.from_ns) / NS_PER_MS;
		stats.newest_profile_time = newest_ns / NS_PER_MS;
	}
	return call_reply(&call, &stats, NULL, error);
}

static Querier__ProfileType *profile_type_message(const Call *call, const char *id)
{
	Querier__ProfileType *type = CALL_NEW(call, profile_type);
	g_auto(GStrv) parts = g_strsplit(id, ":", TYPE_PARTS);

	type->id = call_text(call, id);
	type->name = call_text(call, parts[TYPE_NAME]);
	type->sample_type = call_text(call, parts[TYPE_SAMPLE]);
	type->sample_unit = call_text(call, parts[TYPE_UNIT]);
	type->period_type = call_text(call, parts[TYPE_PERIOD]);
	type->period_unit = call_text(call, parts[TYPE_PERIOD_UNIT]);
	return type;
}

bool call_profile_types(TallyRequest *request, void *context, GError **error)
{
	g_auto(Listing) listing = listing_begin(request, context);
	const Querier__Range *asked = call_read(&listing.call, &querier__range__descriptor, error);
	Querier__ProfileTypesResponse reply = QUERIER__PROFILE_TYPES_RESPONSE__INIT;

	if (!asked || !list(&listing, NULL, 0, (struct call_range){ asked->start, asked->end },
			    add_type, error))
		return false;
	CALL_LIST(&listing.call, &reply, profile_types, g_tree_nnodes(listing.rows));
	for (GTreeNode *node = g_tree_node_first(listing.rows); node; node = g_tree_node_next(node))
		reply.profile_types[reply.n_profile_types++] =
			profile_type_message(&listing.call, *(char **)g_tree_node_key(node));
	return call_reply(&listing.call, &reply, NULL, error);
}

static bool reply_column(const Listing *listing, size_t column, GError **error)
{
	Querier__Names reply = QUERIER__NAMES__INIT;

	CALL_LIST(&listing->call, &reply, names, g_tree_nnodes(listing->rows));
	for (GTreeNode *node = g_tree_node_first(listing->rows); node;
	     node = g_tree_node_next(node))
		reply.names[reply.n_names++] =
			call_text(&listing->call, ((char **)g_tree_node_key(node))[column]);
	return call_reply(&listing->call, &reply, NULL, error);
}

#define LIST(listing, asked, each, error)                                                          \
	list(listing, (asked)->matchers, (asked)->n_matchers,                                      \
	     (struct call_range){ (asked)->start, (asked)->end }, each, error)

bool call_label_names(TallyRequest *request, void *context, GError **error)
{
	g_auto(Listing) listing = listing_begin(request, context);
	const Querier__LabelNamesRequest *asked =
		call_read(&listing.call, &querier__label_names_request__descriptor, error);

	return asked && LIST(&listing, asked, add_label_names, error) &&
	       reply_column(&listing, 0, error);
}

bool call_label_values(TallyRequest *request, void *context, GError **error)
{
	g_auto(Listing) listing = listing_begin(request, context);
	Querier__LabelValuesRequest *asked =
		call_read(&listing.call, &querier__label_values_request__descriptor, error);

	if (!asked)
		return false;
	listing.asked = &asked->name;
	listing.n_asked = 1;
	return LIST(&listing, asked, add_label_sets, error) && reply_column(&listing, 1, error);
}

static Querier__Labels *labels_message(const Call *call, char **row)
{
	Querier__Labels *set = CALL_NEW(call, labels);

	CALL_LIST(call, set, labels, g_strv_length(row) / 2);
	for (; *row; row += 2)
		set->labels[set->n_labels++] = call_label_pair(call, row[0], row[1]);
	return set;
}

bool call_series(TallyRequest *request, void *context, GError **error)
{
	g_auto(Listing) listing = listing_begin(request, context);
	const Querier__SeriesRequest *asked =
		call_read(&listing.call, &querier__series_request__descriptor, error);
	Querier__SeriesResponse reply = QUERIER__SERIES_RESPONSE__INIT;

	if (!asked)
		return false;
	listing.asked = asked->label_names;
	listing.n_asked = asked->n_label_names;
	if (!LIST(&listing, asked, add_label_sets, error))
		return false;
	CALL_LIST(&listing.call, &reply, labels_set, g_tree_nnodes(listing.rows));
	for (GTreeNode *node = g_tree_node_first(listing.rows); node; node = g_tree_node_next(node))
		reply.labels_set[reply.n_labels_set++] =
			labels_message(&listing.call, g_tree_node_key(node));
	return call_reply(&listing.call, &reply, NULL, error);
}
