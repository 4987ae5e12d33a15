#include "collector/annotations/annotations.h"

#include <inttypes.h>
#include <xxhash.h>

#include "collector/store/tiers.h"

#define FORMAT_VERSION 1
#define MAX_TEXT_BYTES 1024
#define MAX_ANNOTATIONS 10000
#define MAX_AHEAD_NS (NS_PER_S * 3600 * 24 * 31)

void annotation_free(Annotation *annotation)
{
	g_free(annotation->id);
	g_free(annotation->text);
	g_free(annotation->match);
	g_free(annotation);
}

static bool check_fields(json_t *body, GError **error)
{
	static const char *const known[] = { "text", "time", "match", NULL };
	const char *name;
	json_t *value;

	json_object_foreach (body, name, value) {
		if (!g_strv_contains(known, name))
			return tally_fail(
				error, TALLY_ERROR_UNKNOWN_FIELD,
				"an annotation has no field '%.60s'\n  use text, time and match",
				name);
		if (!json_is_string(value) && !json_is_null(value) &&
		    !(g_str_equal(name, "time") && json_is_integer(value)))
			return tally_fail(error, TALLY_ERROR_INVALID, "%s must be a string", name);
	}
	return true;
}

static bool read_time(const json_t *value, int64_t now_unix_ns, int64_t *unix_ns, GError **error)
{
	g_autofree char *text = json_is_integer(value)
					? json_dumps(value, JSON_ENCODE_ANY)
					: g_strdup(json_string_value(value) ?: "now");

	if (!tally_parse_time(text, now_unix_ns, unix_ns, error)) {
		g_prefix_error(error, "time: ");
		return false;
	}
	return *unix_ns <= now_unix_ns + MAX_AHEAD_NS ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "time: %s is over a month ahead\n  leave it out to mark this moment",
			  tally_time_text(*unix_ns).text);
}

Annotation *annotation_parse(json_t *body, int64_t now_unix_ns, GError **error)
{
	g_autoptr(Annotation) annotation = g_new0(Annotation, 1);
	g_autoptr(TallySelector) match = NULL;

	annotation->text =
		g_strstrip(g_strdup(json_string_value(json_object_get(body, "text")) ?: ""));
	annotation->match = g_strdup(json_string_value(json_object_get(body, "match")) ?: "");
	if (!check_fields(body, error) ||
	    !read_time(json_object_get(body, "time"), now_unix_ns, &annotation->unix_ns, error) ||
	    (*annotation->match && !(match = tally_selector_parse(annotation->match, error))))
		return NULL;
	if (!*annotation->text || strlen(annotation->text) > MAX_TEXT_BYTES) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"text must have 1 to %d bytes\n  send, for example, {\"text\": "
				"\"deploy 1.4.2\"}",
				MAX_TEXT_BYTES);
		return NULL;
	}

	uint64_t hash = XXH3_64bits_withSeed(annotation->match, strlen(annotation->match),
					     annotation->unix_ns);

	annotation->id = g_strdup_printf(
		"%016" PRIx64,
		(uint64_t)XXH3_64bits_withSeed(annotation->text, strlen(annotation->text), hash));
	return g_steal_pointer(&annotation);
}

/* NULL if it cannot be read, as one from a later release. */
static Annotation *unpack(const struct store_document *document)
{
	size_t size;
	const char *body = g_bytes_get_data(document->body, &size), *text, *match;
	g_autoptr(json_t) record = json_loadb(body, size, 0, NULL);
	json_int_t version, unix_ns;

	if (json_unpack(record, "{sI sI ss ss}", "version", &version, "unix_ns", &unix_ns, "text",
			&text, "match", &match) != 0 ||
	    version != FORMAT_VERSION || unix_ns < 0 || !g_utf8_validate(document->key, -1, NULL))
		return NULL;
	return g_memdup2(
		&(Annotation){ g_strdup(document->key), unix_ns, g_strdup(text), g_strdup(match) },
		sizeof(Annotation));
}

static bool put(Store *store, const Annotation *annotation, int64_t expires_unix_ns, GError **error)
{
	g_autoptr(json_t) record = json_pack("{si sI ss ss}", "version", FORMAT_VERSION, "unix_ns",
					     (json_int_t)annotation->unix_ns, "text",
					     annotation->text, "match", annotation->match);
	GString *text = g_string_new(NULL);

	tally_json_dump(text, record, false);

	g_autoptr(GBytes) body = g_string_free_to_bytes(text);

	return store_put_documents(
		store,
		&(struct store_document){ ANNOTATION_KIND, annotation->id, body, expires_unix_ns },
		1, error);
}

static bool erase(Store *store, const Annotation *annotation, GError **error)
{
	return put(store, annotation, 1, error);
}

static bool collect(void *all, const struct store_document *document, GError **error)
{
	Annotation *annotation = unpack(document);

	if (annotation)
		g_ptr_array_add(all, annotation);
	return true;
}

static GPtrArray *read_stored(Store *store, const char *prefix, GError **error)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)annotation_free);

	return store_documents(store, ANNOTATION_KIND, prefix, collect, all, error)
		       ? g_steal_pointer(&all)
		       : NULL;
}

/* They follow the data and not the clock, so that a backup still has them when it is opened. */
bool annotations_add(Store *store, const Annotation *annotation, GError **error)
{
	g_autoptr(GPtrArray) all = read_stored(store, NULL, error);
	struct horizons horizons;
	size_t n_kept = 0;

	if (!all || !store_horizons(store, &horizons, error))
		return false;
	if (annotation->unix_ns < horizons_oldest(&horizons))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "time: the store keeps nothing from before %s",
				  tally_time_text(horizons_oldest(&horizons)).text);
	for (unsigned i = 0; i < all->len; i++) {
		if (((Annotation *)all->pdata[i])->unix_ns >= horizons_oldest(&horizons))
			n_kept++;
		else if (!erase(store, all->pdata[i], error))
			return false;
	}
	if (n_kept >= MAX_ANNOTATIONS)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "there are already %d annotations, which is the limit\n  remove "
				  "some with DELETE /v1/annotations/ID",
				  MAX_ANNOTATIONS);
	return put(store, annotation, 0, error);
}

Annotation *annotations_remove(Store *store, const char *id, GError **error)
{
	g_autoptr(GPtrArray) found = read_stored(store, id, error);

	if (!found)
		return NULL;
	if (!found->len || !g_str_equal(((Annotation *)found->pdata[0])->id, id)) {
		tally_error_set(error, TALLY_ERROR_NOT_FOUND,
				"there is no annotation '%.60s'\n  GET /v1/annotations lists them",
				id);
		return NULL;
	}
	return erase(store, found->pdata[0], error) ? g_ptr_array_steal_index(found, 0) : NULL;
}

/* Whether `other` accepts each value that `selector` requires. */
static bool allows(const TallySelector *other, const TallySelector *selector)
{
	const char *const *labels = tally_selector_labels(selector);

	for (size_t i = 0; labels[i]; i++) {
		const char *value = tally_selector_required_value(selector, i);

		if (value && !tally_selector_accepts(other, labels[i], value))
			return false;
	}
	return true;
}

static bool is_selected(const Annotation *annotation, const Selection *selection)
{
	if (annotation->unix_ns < selection->query.from_ns ||
	    annotation->unix_ns >= selection->query.to_ns)
		return false;

	g_autoptr(TallySelector) match =
		*annotation->match ? tally_selector_parse(annotation->match, NULL) : NULL;

	return allows(match, selection->match) && allows(selection->match, match);
}

bool annotation_is_selected(const struct store_document *document, const Selection *selection)
{
	g_autoptr(Annotation) annotation = unpack(document);

	return annotation && is_selected(annotation, selection);
}

GPtrArray *annotations_list(const Selection *selection, GError **error)
{
	GPtrArray *all = read_stored(selection->context->store, NULL, error);

	for (unsigned i = all ? all->len : 0; i--;)
		if (!is_selected(all->pdata[i], selection))
			g_ptr_array_remove_index_fast(all, i);
	return all;
}
