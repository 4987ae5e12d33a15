#include "collector/api/pyroscope/matcher.h"

#include "collector/api/pyroscope/profile_type.h"

const char *const type_labels[] = { [TYPE_NAME] = "__name__",
				    [TYPE_SAMPLE] = "__type__",
				    [TYPE_UNIT] = "__unit__",
				    [TYPE_PERIOD] = "__period_type__",
				    [TYPE_PERIOD_UNIT] = "__period_unit__",
				    [TYPE_PARTS] = PROFILE_TYPE_LABEL,
				    NULL };

char *type_label_value(const char *id, const char *label)
{
	g_auto(GStrv) parts =
		g_str_has_prefix(label, "__") ? g_strsplit(id, ":", TYPE_PARTS) : NULL;

	for (size_t i = 0; parts && parts[i]; i++)
		if (g_str_equal(label, type_labels[i]))
			return g_strdup(parts[i]);
	return g_str_equal(label, PROFILE_TYPE_LABEL) ? g_strdup(id) : NULL;
}

char *entry_type_id(const struct catalog_entry *entry)
{
	return profile_type_id(entry->event, entry->measure.unit, measure_is_level(entry->measure));
}

static char *stored_name(const char *label)
{
	if (g_str_equal(label, "__service_name__"))
		label = SERVICE_LABEL;
	return g_strcanon(g_strdup(label), TALLY_LABEL_CHARACTERS, '_');
}

GStrv labels_stored_names(char *const *labels, size_t n_labels, GError **error)
{
	g_auto(GStrv) names = g_new0(char *, n_labels + 1);

	for (size_t i = 0; i < n_labels; i++) {
		if (!*labels[i]) {
			tally_error_set(error, TALLY_ERROR_INVALID,
					"a label's name is empty\n  LabelNames lists them");
			return NULL;
		}
		names[i] = stored_name(labels[i]);
	}
	return g_steal_pointer(&names);
}

static char *without_type_terms(const TallySelector *selector)
{
	const char *const *labels = tally_selector_labels(selector);
	GString *text = g_string_new(NULL);

	for (size_t i = 0; labels[i]; i++) {
		g_autofree char *label = stored_name(labels[i]);

		if (g_str_equal(label, SERVICE_LABEL) &&
		    g_strcmp0(tally_selector_required_value(selector, i), NO_SERVICE) == 0)
			g_string_append(text, SERVICE_LABEL "=\"\",");
		else if (!g_strv_contains(type_labels, label))
			tally_selector_write_term(text, selector, i, label);
	}
	return g_string_free(text, !text->len);
}

static bool accepts_type(const TallySelector *selector, const char *id)
{
	const char *const *labels = tally_selector_labels(selector);

	for (size_t i = 0; labels[i]; i++) {
		const char *required = tally_selector_required_value(selector, i);
		g_autofree char *value = type_label_value(id, labels[i]);

		if (required && g_str_equal(labels[i], PROFILE_TYPE_LABEL)
			    ? !profile_type_equal(required, id)
			    : value && !tally_selector_accepts(selector, labels[i], value))
			return false;
	}
	return true;
}

bool matches_find(Matches *matches, const Call *call, const char *selector, struct call_range range,
		  GError **error)
{
	g_autoptr(TallySelector) parsed = tally_selector_parse(selector, error);
	g_autofree char *match = parsed ? without_type_terms(parsed) : NULL;
	struct selection_text text = { .match = match, .all_captures = true, .all_events = true };

	if (!parsed || !(matches->selection = call_select(call, text, range, error)) ||
	    !(matches->entries = catalog_read(matches->selection, error)))
		return false;
	tally_selector_set_deadline(parsed, call->deadline_ns);
	for (size_t i = matches->entries->len; i-- > 0;) {
		g_autofree char *id = entry_type_id(matches->entries->pdata[i]);

		if (!accepts_type(parsed, id))
			g_ptr_array_remove_index_fast(matches->entries, i);
	}
	return true;
}

void matches_clear(Matches *matches)
{
	g_clear_pointer(&matches->entries, g_ptr_array_unref);
	g_clear_pointer(&matches->selection, selection_free);
}
