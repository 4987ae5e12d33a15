#include "collector/store/rollup/groups.h"

#include <xxhash.h>

#include "collector/store/rollup/read.h"

#define MAX_GROUPS 32 /* of one event */
#define MAX_EVENTS 32 /* those with the most samples */
/* The groups of a bucket that barely has enough samples. */
#define LEAST_GROUPS 4

/* Hashes will do, because any grouping gives right answers. */
struct label_hash {
	uint64_t name, name_and_value;
};

struct member {
	struct rollup_source source;
	uint64_t key;		      /* the sum of the labels that are still regarded */
	size_t first_label, n_labels; /* in its event's array */
};

struct event {
	char *name;
	u128 samples;
	GArray *members, *labels;
	GHashTable *index; /* a source's id to its index in `members` plus one */
};

struct survey {
	GHashTable *events; /* by origin, capture and name */
	GString *key;
};

static void event_free(void *data)
{
	struct event *event = data;

	g_free(event->name);
	g_array_unref(event->members);
	g_array_unref(event->labels);
	g_hash_table_unref(event->index);
	g_free(event);
}

static struct event *event_of(struct survey *survey, const struct store_facts *row)
{
	struct event *event;

	g_string_printf(survey->key, "%d %s %s", row->source->imported, row->source->capture,
			row->event);
	event = g_hash_table_lookup(survey->events, survey->key->str);
	if (event)
		return event;
	event = g_new(struct event, 1);
	*event = (struct event){ g_strdup(row->event), 0,
				 g_array_new(false, false, sizeof(struct member)),
				 g_array_new(false, false, sizeof(struct label_hash)),
				 g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL) };
	g_hash_table_insert(survey->events, g_strdup(survey->key->str), event);
	return event;
}

static void add_label(struct event *event, struct member *member, const char *name,
		      const char *value)
{
	struct label_hash label = { XXH3_64bits(name, strlen(name)) };

	label.name_and_value = XXH3_64bits_withSeed(value, strlen(value), label.name);
	g_array_append_val(event->labels, label);
	member->key += label.name_and_value;
	member->n_labels++;
}

static struct member *member_of(struct event *event, const struct store_source *source)
{
	size_t index = GPOINTER_TO_SIZE(g_hash_table_lookup(event->index, &source->id));
	struct member member = { { source->id }, .first_label = event->labels->len };
	GHashTableIter each;
	void *name, *value;

	if (index)
		return &g_array_index(event->members, struct member, index - 1);
	g_hash_table_iter_init(&each, source->labels);
	while (g_hash_table_iter_next(&each, &name, &value))
		if (!tally_label_is_builtin(name))
			add_label(event, &member, name, value);
	/* A selector on services takes only the sources that tell them apart. */
	if (g_strv_contains(source->sample_labels, SERVICE_LABEL))
		add_label(event, &member, "", SERVICE_LABEL);
	index = g_array_append_val(event->members, member)->len;
	g_hash_table_insert(event->index, g_memdup2(&source->id, sizeof(source->id)),
			    GSIZE_TO_POINTER(index));
	return &g_array_index(event->members, struct member, index - 1);
}

static bool take_facts(void *context, const struct store_facts *row, GError **error)
{
	struct survey *survey = context;
	struct event *event;

	if (!row->primary ||
	    !(row->facts.flags & TALLY_FLAG(SAMPLED) || row->facts.sum[SUM_KEPT]) ||
	    row->measure.aggregation == TALLY_AGGREGATION(LEVEL))
		return true;
	event = event_of(survey, row);
	event->samples += row->facts.sum[SUM_KEPT];
	rollup_source_add(&member_of(event, row->source)->source, &row->facts);
	return true;
}

static int compare_labels(const void *left, const void *right)
{
	const struct label_hash *a = left, *b = right;

	return memcmp(a, b, sizeof(*a));
}

/* The name that has the most values, of those that are still regarded. */
static uint64_t most_varied_label(const struct event *event)
{
	g_autoptr(GArray) sorted = g_array_copy(event->labels);
	const struct label_hash *labels = (const void *)sorted->data;
	size_t n_values = 0, most = 0;
	uint64_t name = 0;

	g_array_sort(sorted, compare_labels);
	for (size_t i = 0; i < sorted->len; i++) {
		if (!i || labels[i].name != labels[i - 1].name)
			n_values = 0;
		n_values += labels[i].name_and_value &&
			    (!i || compare_labels(&labels[i], &labels[i - 1]));
		if (n_values > most) {
			most = n_values;
			name = labels[i].name;
		}
	}
	return name;
}

static void disregard_label(struct event *event, uint64_t name)
{
	for (size_t i = 0; i < event->members->len; i++) {
		struct member *member = &g_array_index(event->members, struct member, i);

		for (size_t l = 0; l < member->n_labels; l++) {
			struct label_hash *label = &g_array_index(event->labels, struct label_hash,
								  member->first_label + l);

			if (label->name == name) {
				member->key -= label->name_and_value;
				label->name_and_value = 0;
			}
		}
	}
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return memcmp(&a->key, &b->key, sizeof(a->key))
		       ?: memcmp(&a->source.id, &b->source.id, sizeof(a->source.id));
}

static GPtrArray *group_by_key(struct event *event)
{
	GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	const struct member *members = (const void *)event->members->data;

	g_array_sort(event->members, compare_members);
	for (size_t i = 0; i < event->members->len; i++) {
		if (!i || members[i].key != members[i - 1].key)
			g_ptr_array_add(groups, g_array_new(false, false, sizeof(members->source)));
		g_array_append_val(groups->pdata[groups->len - 1], members[i].source);
	}
	return groups;
}

static void add_event(Groups *groups, struct event *event, const struct rollup_limits *limits)
{
	struct event_groups *added = g_new(struct event_groups, 1);
	size_t most = MIN(LEAST_GROUPS * event->samples / limits->least_samples, MAX_GROUPS);
	uint64_t seed = XXH3_64bits(event->name, strlen(event->name));

	*added = (struct event_groups){ g_strdup(event->name), group_by_key(event) };
	while (added->groups->len > most) {
		disregard_label(event, most_varied_label(event));
		g_ptr_array_unref(added->groups);
		added->groups = group_by_key(event);
	}
	g_ptr_array_add(groups->events, added);
	for (size_t i = 0; i < event->members->len; i++) {
		const struct rollup_source *source =
			&g_array_index(event->members, struct member, i).source;

		groups->digest += XXH3_64bits_withSeed((uint64_t[]){ source->id, source->stamp },
						       2 * sizeof(uint64_t), seed)
				  << 1;
	}
}

static void event_groups_free(void *data)
{
	struct event_groups *event = data;

	g_free(event->event);
	g_ptr_array_unref(event->groups);
	g_free(event);
}

static int compare_events(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return (a->samples < b->samples) - (a->samples > b->samples);
}

bool groups_read(Groups *groups, const RollupCache *cache, const struct store_query *bucket,
		 GError **error)
{
	g_autoptr(GHashTable) events =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, event_free);
	g_autoptr(GString) key = g_string_new(NULL);
	g_autoptr(GList) sorted = NULL;

	*groups = (Groups){ g_ptr_array_new_with_free_func(event_groups_free), 1 };
	if (!store_facts(cache->store, bucket, take_facts, &(struct survey){ events, key }, error))
		return false;
	sorted = g_list_sort(g_hash_table_get_values(events), compare_events);
	for (const GList *at = sorted; at && groups->events->len < MAX_EVENTS; at = at->next)
		if (((struct event *)at->data)->samples >= cache->limits.least_samples)
			add_event(groups, at->data, &cache->limits);
	return true;
}

void groups_clear(Groups *groups)
{
	g_clear_pointer(&groups->events, g_ptr_array_unref);
}
