#include "collector/ingest/push.h"

#include <xxhash.h>

#include "collector/ingest/packing.h"
#include "collector/store/admission.h"
#include "tally/base/gzip.h"

#define MAX_PROFILES 8192 /* counting each event */
#define MAX_WORK_BYTES (2 * GIB)
#define MAX_DURATION_NS (NS_PER_S * 3600 * 12)
/* A snapshot with a longer window gives the age of its process, and not the time between two. */
#define MAX_LEVEL_DURATION_NS (NS_PER_S * 600)

struct Push {
	const char *capture;
	const char *const *pinned;
	int64_t now_unix_ns;
	struct packing packing;
	size_t n_profiles, n_dropped_labels, inflated_bytes, work_left;
};

/* A sender with another unit for one of these would spoil every query of the fleet. */
static const struct {
	const char *event, *unit;
} usual_units[] = {
	{ "cpu-clock", TALLY_UNIT_NS },	     { "wall-clock", TALLY_UNIT_NS },
	{ "alloc_space", TALLY_UNIT_BYTES }, { "alloc_objects", TALLY_UNIT_COUNT },
	{ "inuse_space", TALLY_UNIT_BYTES }, { "inuse_objects", TALLY_UNIT_COUNT },
};

Push *push_new(const char *capture, const char *const *pinned, int64_t now_unix_ns)
{
	Push *push = g_new(Push, 1);

	*push = (Push){ capture, pinned, now_unix_ns,
			.packing = { .upload = g_byte_array_new(),
				     .max_unpacked_bytes = TALLY_MAX_UNPACKED_BYTES / 2 },
			.work_left = MAX_WORK_BYTES };
	return push;
}

void push_free(Push *push)
{
	g_clear_pointer(&push->packing.upload, g_byte_array_unref);
	g_free(push);
}

GBytes *push_inflate(Push *push, GBytes *bytes, GError **error)
{
	GBytes *plain;

	if (!tally_is_gzip(bytes))
		return g_bytes_ref(bytes);
	plain = tally_gunzip(bytes, PUSH_MAX_BYTES - push->inflated_bytes, error);
	push->inflated_bytes += plain ? g_bytes_get_size(plain) : 0;
	return plain;
}

bool push_is_own_label(const Push *push, const char *name, Tally__Aggregation aggregation)
{
	if (g_str_equal(name, SENDER_HOST) || g_str_equal(name, SERVICE_LABEL) ||
	    (push->pinned && g_strv_contains(push->pinned, name)))
		return true;
	/* A process's name is the root of its samples' stacks. */
	return aggregation == TALLY_AGGREGATION(LEVEL) && !g_str_equal(name, TALLY_PROCESS_LABEL);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* Gives each label to the origin or to the samples. `texts` keeps what the origin borrows. */
static bool share_labels(const Push *push, const Sender *sender, TallyOrigin *origin,
			 struct tally_import_push *details, GPtrArray *texts, GError **error)
{
	g_autoptr(GString) identity = g_string_new(push->capture);
	XXH128_canonical_t run;

	for (GTreeNode *at = g_tree_node_first(sender->labels); at; at = g_tree_node_next(at)) {
		struct tally_label label = { g_tree_node_key(at), g_tree_node_value(at) };
		char *text;

		if (!push_is_own_label(push, label.name, details->aggregation)) {
			details->labels[details->n_labels++] = label;
			continue;
		}
		text = g_strconcat(label.name, "=", label.value, NULL);
		g_ptr_array_add(texts, text);
		g_string_append(g_string_append_c(identity, '\0'), text);
		if (g_str_equal(label.name, SENDER_HOST))
			origin->host = label.value;
		else if (!tally_origin_add_label(origin, text, error))
			return false;
	}
	XXH128_canonicalFromHash(&run, XXH3_128bits(identity->str, identity->len));
	memcpy(origin->run_id, run.digest, sizeof(origin->run_id));
	return true;
}

static void set_window(const Push *push, const struct push_profile *profile, TallyOrigin *origin)
{
	bool is_level = profile->details.aggregation == TALLY_AGGREGATION(LEVEL);

	origin->duration_ns = CLAMP(profile->duration_ns, 0, MAX_DURATION_NS);
	origin->start_unix_ns = profile->start_unix_ns ?: push->now_unix_ns - origin->duration_ns;
	if (is_level && profile->duration_ns > MAX_LEVEL_DURATION_NS) {
		origin->start_unix_ns =
			MIN((i128)origin->start_unix_ns + profile->duration_ns, push->now_unix_ns);
		origin->duration_ns = 0;
	}
}

/* A profile with no time and no id cannot be told from its resend, and counts each time. */
static uint64_t sequence_of(const Push *push, const struct push_profile *profile)
{
	uint64_t occasion = profile->id ? hash_text(profile->id, 0) : (uint64_t)push->now_unix_ns;
	const uint64_t parts[] = { profile->digest, profile->sender->hash, profile->duration_ns,
				   (uint64_t)profile->start_unix_ns ?: occasion };
	uint64_t hash = hash_text(profile->event, XXH3_64bits(parts, sizeof(parts)));

	/* It leaves room for the batches of one profile. */
	return ADMISSION_FIRST_PUSHED_SEQUENCE +
	       hash % (ADMISSION_FIRST_PUSHED_SEQUENCE - UINT16_MAX);
}

static bool check_unit(const TallyImport *import, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(usual_units); i++)
		if (g_str_equal(import->event, usual_units[i].event) &&
		    !g_str_equal(import->unit, usual_units[i].unit))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the profile has '%s' in %s, and it must be in %s\n"
					  "  give its sample type that unit, or another name",
					  import->event, import->unit, usual_units[i].unit);
	return true;
}

/* The labels that a sample may not have, NULL-terminated. */
static GPtrArray *barred_labels(const TallyOrigin *origin)
{
	GPtrArray *names = g_ptr_array_new();

	for (size_t i = 0; i < origin->n_labels; i++)
		g_ptr_array_add(names, origin->label_names[i]);
	for (const char *const *name = sender_unbounded; *name; name++)
		g_ptr_array_add(names, (char *)*name);
	g_ptr_array_add(names, NULL);
	return names;
}

bool push_add(Push *push, const struct push_profile *profile, push_parser parse, void *input,
	      GError **error)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	g_auto(TallyOrigin) origin = { PUSH_UNNAMED_HOST, push->capture };
	struct tally_import_push details = profile->details;
	g_autoptr(TallyImport) import = NULL;
	g_autoptr(GPtrArray) barred = NULL;

	if (++push->n_profiles > MAX_PROFILES)
		return tally_fail(
			error, TALLY_ERROR_TOO_LARGE,
			"the request has more than %d profiles, counting each sample type\n"
			"  send fewer at a time",
			MAX_PROFILES);
	if (!*profile->event || strlen(profile->event) > TALLY_MAX_LABEL_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a sample type's name must have from 1 to %d bytes",
				  TALLY_MAX_LABEL_BYTES);
	if (profile->start_unix_ns > TALLY_MAX_UNIX_NS)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"the profile starts after the year 2200\n  set its sender's clock");
	origin.sequence = sequence_of(push, profile);
	if (!share_labels(push, profile->sender, &origin, &details, texts, error))
		return false;
	set_window(push, profile, &origin);
	barred = barred_labels(&origin);
	details.work_left = &push->work_left;
	push->packing.origin = &origin;
	push->n_dropped_labels += profile->sender->n_dropped;
	import = parse(&(struct tally_import_options){ profile->format, profile->event,
						       (const char *const *)barred->pdata,
						       packing_take_batch, &push->packing,
						       &details },
		       input, error);
	push->packing.origin = NULL;
	return import && check_unit(import, error);
}

static TallyImport *parse_file(const struct tally_import_options *options, void *file,
			       GError **error)
{
	return tally_import_parse(options, file, error);
}

bool push_add_file(Push *push, const struct push_profile *profile, GBytes *file, GError **error)
{
	return push_add(push, profile, parse_file, file, error);
}

GBytes *push_finish(Push *push, size_t *n_dropped_labels)
{
	*n_dropped_labels = push->n_dropped_labels;
	return g_byte_array_free_to_bytes(g_steal_pointer(&push->packing.upload));
}
