/*
 * A profiler of whole hosts sends a resource for each process, every few seconds. So the profiles
 * of a request that have one source, event and window are merged into one batch.
 */
#include "collector/api/otlp/export_call.h"

#include <inttypes.h>
#include <xxhash.h>

#include "collector/api/otlp/layout.h"
#include "collector/api/pyroscope/columns.h"
#include "tally/base/message.h"
#include "tally/profile/otlp.h"

#define MAX_PROFILES 16384
#define MAX_EXPANSION 40
#define MAX_DECODED_BYTES (256 * MIB)
#define PROCESS_ID "process.pid"

typedef struct {
	Sender sender;
	struct tally_label labels[TALLY_MAX_LABELS];
	size_t n_labels;
	int64_t pid; /* or 0 */
} Resource;

typedef struct {
	Sender source; /* only the labels that are its own */
	char *event;
	struct push_profile profile;
	GArray *parts;
} Group;

struct call {
	Push *push;
	const Otlp__Dictionary *dictionary;
	uint64_t digest;
	GPtrArray *resources, *groups;
	GHashTable *groups_by_key;
	size_t n_profiles;
};

static void resource_free(void *resource)
{
	sender_clear(&((Resource *)resource)->sender);
	g_free(resource);
}

static void group_free(Group *group)
{
	sender_clear(&group->source);
	g_free(group->event);
	g_clear_pointer(&group->parts, g_array_unref);
	g_free(group);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Group, group_free)

static Resource *resource_new(const Otlp__Dictionary *dictionary, const Otlp__Resource *message)
{
	Resource *resource = g_new0(Resource, 1);
	Sender *sender = &resource->sender;
	const char *process;

	*sender = sender_new();
	for (size_t i = 0; message && i < message->n_attributes; i++) {
		const Otlp__KeyValue *pair = message->attributes[i];
		const char *key =
			*pair->key ? pair->key : tally_otlp_string(dictionary, pair->key_strindex);

		sender_add_label(sender, tally_otlp_label(key),
				 tally_otlp_text(dictionary, pair->value));
		if (g_str_equal(key, PROCESS_ID) && pair->value &&
		    pair->value->value_case == OTLP__ANY_VALUE__VALUE_INT_VALUE)
			resource->pid = pair->value->int_value;
	}
	/* As the agent names a service that has no name. */
	process = sender_label(sender, TALLY_PROCESS_LABEL);
	if (process && !sender_label(sender, SERVICE_LABEL))
		resource->labels[resource->n_labels++] =
			(struct tally_label){ SERVICE_LABEL, process };
	for (GTreeNode *at = g_tree_node_first(sender->labels); at; at = g_tree_node_next(at))
		resource->labels[resource->n_labels++] =
			(struct tally_label){ g_tree_node_key(at), g_tree_node_value(at) };
	return resource;
}

static const char *measure_name(const struct call *call, const Otlp__Profile *profile)
{
	return tally_otlp_string(call->dictionary,
				 tally_otlp_measure(call->dictionary, profile)->type_strindex);
}

static Group *group_new(const struct call *call, const Resource *resource,
			const Otlp__Profile *profile)
{
	const char *name = measure_name(call, profile);
	Tally__Aggregation aggregation =
		tally_column_is_level(name) ? TALLY_AGGREGATION(LEVEL) : TALLY_AGGREGATION(SUM);
	Group *group = g_new0(Group, 1);

	group->source = sender_new();
	group->event = columns_event(*name ? name : "samples");
	group->profile = (struct push_profile){
		&group->source,
		group->event,
		.details.aggregation = aggregation,
		.start_unix_ns = MIN(profile->time_unix_nano, INT64_MAX),
		.duration_ns = MIN(profile->duration_nano, INT64_MAX),
		.digest = call->digest,
	};
	for (size_t i = 0; i < resource->n_labels; i++) {
		const struct tally_label *label = &resource->labels[i];

		if (sender_label(&resource->sender, label->name) &&
		    push_is_own_label(call->push, label->name, aggregation))
			sender_add_label(&group->source, label->name, label->value);
	}
	if (resource->pid && aggregation == TALLY_AGGREGATION(LEVEL))
		sender_add_label(&group->source, "pid", tally_digits((uint64_t)resource->pid).text);
	return group;
}

static void add_profile(struct call *call, const Resource *resource, const Otlp__Scope *scope,
			const Otlp__Profile *profile)
{
	g_autoptr(Group) fresh = group_new(call, resource, profile);
	const Otlp__ValueType *measure = tally_otlp_measure(call->dictionary, profile);
	g_autofree char *key = g_strdup_printf(
		"%" PRIx64 " %" PRIx64 " %" PRIx64 " %.256s %.256s", fresh->source.hash,
		profile->time_unix_nano, profile->duration_nano,
		tally_otlp_string(call->dictionary, measure->unit_strindex), fresh->event);
	Group *group = g_hash_table_lookup(call->groups_by_key, key);
	struct tally_otlp_part part = { profile, resource->labels, resource->n_labels,
					scope && g_str_equal(scope->name, TALLY_OTLP_SCOPE) };

	if (!group) {
		group = g_steal_pointer(&fresh);
		/* Two units of one event must not look like a resend of each other. */
		group->profile.digest += call->groups->len;
		group->parts = g_array_new(false, false, sizeof(part));
		g_ptr_array_add(call->groups, group);
		g_hash_table_insert(call->groups_by_key, g_steal_pointer(&key), group);
	}
	group->source.n_dropped += resource->sender.n_dropped;
	g_array_append_val(group->parts, part);
}

static bool counts_periods(const struct call *call, const Otlp__Profile *profile)
{
	return tally_otlp_measure(call->dictionary, profile) == profile->period_type;
}

static void *key_in_scope(const struct call *call, const Otlp__Profile *profile)
{
	const char *name = measure_name(call, profile);

	return GSIZE_TO_POINTER(XXH3_64bits_withSeed(name, strlen(name), profile->time_unix_nano));
}

/*
 * A pprof file becomes one profile of its samples and one of their time, which are the same work.
 */
static bool add_scope(struct call *call, const Resource *resource, const Otlp__ScopeProfiles *scope,
		      GError **error)
{
	g_autoptr(GHashTable) measured = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < scope->n_profiles; i++) {
		if (scope->profiles[i]->n_sample)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the request has the layout of opentelemetry-proto 1.8 "
					  "or earlier\n  upgrade its sender: " TALLY_OTLP_VERSION);
		if (!counts_periods(call, scope->profiles[i]))
			g_hash_table_add(measured, key_in_scope(call, scope->profiles[i]));
	}
	for (size_t i = 0; i < scope->n_profiles; i++)
		if (!counts_periods(call, scope->profiles[i]) ||
		    !g_hash_table_contains(measured, key_in_scope(call, scope->profiles[i])))
			add_profile(call, resource, scope->scope, scope->profiles[i]);
	return true;
}

static bool add_resource(struct call *call, const Otlp__ResourceProfiles *message, GError **error)
{
	Resource *resource = resource_new(call->dictionary, message->resource);

	g_ptr_array_add(call->resources, resource);
	for (size_t i = 0; i < message->n_scope_profiles; i++)
		call->n_profiles += message->scope_profiles[i]->n_profiles;
	if (MAX(call->n_profiles, call->resources->len) > MAX_PROFILES)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the request has more than %d resources or profiles\n"
				  "  send fewer at a time",
				  MAX_PROFILES);
	for (size_t i = 0; i < message->n_scope_profiles; i++)
		if (!add_scope(call, resource, message->scope_profiles[i], error))
			return false;
	return true;
}

static TallyImport *parse(const struct tally_import_options *options, void *group, GError **error)
{
	return tally_otlp_import(options, group, error);
}

static bool read_request(Push *push, const Otlp__Request *request, uint64_t digest, GError **error)
{
	g_autoptr(GPtrArray) resources = g_ptr_array_new_with_free_func(resource_free);
	g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)group_free);
	g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct call call = { push, request->dictionary, digest, resources, groups, by_key };

	if (request->n_resource_profiles && !tally_otlp_check(request->dictionary, error))
		return false;
	for (size_t i = 0; i < request->n_resource_profiles; i++)
		if (!add_resource(&call, request->resource_profiles[i], error))
			return false;
	for (size_t i = 0; i < groups->len; i++) {
		const Group *group = groups->pdata[i];
		struct tally_otlp_group parts = { request->dictionary,
						  (struct tally_otlp_part *)group->parts->data,
						  group->parts->len };

		if (!push_add(push, &group->profile, parse, &parts, error))
			return false;
	}
	return true;
}

bool export_call_read(Push *push, GBytes *body, bool is_json, GError **error)
{
	static const char *const hex_fields[] = { "trace_id", "span_id", NULL };
	const ProtobufCMessageDescriptor *type = &otlp__request__descriptor;
	size_t size = g_bytes_get_size(body);
	g_autoptr(TallyArena) arena =
		tally_arena_new(MIN(MAX_EXPANSION * size + MIB, MAX_DECODED_BYTES));
	const Otlp__Request *request;

	if (!is_json && !layout_check(body, error))
		return false;
	request = is_json ? tally_message_from_json(
				    type, body, &(struct tally_json_dialect){ true, hex_fields },
				    arena, error)
			  : tally_message_unpack(type, body, arena, error);
	return request &&
	       read_request(push, request, XXH3_64bits(g_bytes_get_data(body, NULL), size), error);
}
