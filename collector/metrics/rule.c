#include "collector/metrics/rule.h"

#include "collector/query/selection.h"
#include "tally/base/options.h"

#define SECTION_WORD "metric"
#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-:"

#define AT(field) offsetof(struct metric_rule, field)

static const struct tally_option keys[] = {
	{ "event", 0, OPTION_TEXT, AT(event) },
	{ "match", 0, OPTION_TEXT, AT(match) },
	{ "group", 0, OPTION_TEXT, AT(group) },
	{ "focus", 0, OPTION_TEXT, AT(focus) },
	{ "ignore", 0, OPTION_TEXT, AT(ignore) },
	{ "by", 0, OPTION_TEXT, AT(by) },
	{ 0 },
};

static void forget_compiled(struct metric_rule *rule)
{
	g_clear_pointer(&rule->selector, tally_selector_free);
	g_clear_pointer(&rule->lens, tally_lens_free);
	g_clear_pointer(&rule->labels, g_strfreev);
}

static void rule_free(void *data)
{
	struct metric_rule *rule = data;

	forget_compiled(rule);
	tally_options_clear(keys, rule);
	g_free(rule->name);
	g_free(rule);
}

GPtrArray *metric_rules_new(void)
{
	return g_ptr_array_new_with_free_func(rule_free);
}

static bool check_name(const char *section, const char *name, GError **error)
{
	size_t length = strcspn(section, " \t");

	if (length != strlen(SECTION_WORD) || !*name ||
	    g_ascii_strncasecmp(section, SECTION_WORD, length) != 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "unknown section [%s]\n  sections are [metric NAME], and other "
				  "settings go above the first of them",
				  section);
	return !name[strspn(name, NAME_CHARACTERS)] ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "'%s' cannot name a metric\n  use letters, digits and ._-:", name);
}

static struct metric_rule *find_rule(GPtrArray *rules, const char *section, GError **error)
{
	g_autofree char *name = g_strstrip(g_strdup(section + strcspn(section, " \t")));
	struct metric_rule *rule;

	if (!check_name(section, name, error))
		return NULL;
	for (size_t i = 0; i < rules->len; i++) {
		rule = rules->pdata[i];
		if (g_str_equal(rule->name, name))
			return rule;
	}
	if (rules->len == MAX_METRIC_RULES) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"a file defines at most %d metrics\n  join similar ones with 'by'",
				MAX_METRIC_RULES);
		return NULL;
	}
	rule = g_new0(struct metric_rule, 1);
	rule->name = g_steal_pointer(&name);
	g_ptr_array_add(rules, rule);
	return rule;
}

/* Prometheus refuses a whole page for one bad name, or for one that a series has twice. */
static bool read_labels(struct metric_rule *rule, GError **error)
{
	rule->labels = g_strsplit(rule->by ?: "", ",", MAX_RULE_LABELS + 1);
	if (g_strv_length(rule->labels) > MAX_RULE_LABELS)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"by may list at most %d labels\n  narrow the rule with 'match' instead",
			MAX_RULE_LABELS);
	for (char **label = rule->labels; *label; label++)
		g_strstrip(*label);
	for (char **label = rule->labels; *label; label++) {
		if (!tally_label_name_is_valid(*label) || g_str_has_prefix(*label, "__"))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"by: '%s' is not a label's name\n  GET /v1/labels lists them",
				*label);
		if (g_str_equal(*label, RULE_LABEL) ||
		    g_strv_contains((const char **)label + 1, *label))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"by: a series would have the label '%s' twice\n  leave it out",
				*label);
	}
	return true;
}

static bool compile(struct metric_rule *rule, GError **error)
{
	struct tally_lens_text lens = { rule->group, rule->focus, rule->ignore };

	forget_compiled(rule);
	if (g_strcmp0(rule->event, EVERY_EVENT) == 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a metric is of one event\n  write a section for each");
	if (rule->match && !(rule->selector = tally_selector_parse(rule->match, error)))
		return false;
	rule->lens = tally_lens_new(&lens, error);
	return rule->lens && read_labels(rule, error);
}

static bool is_key(const char *key)
{
	for (const struct tally_option *known = keys; known->name; known++)
		if (g_ascii_strcasecmp(key, known->name) == 0)
			return true;
	return false;
}

bool metric_rules_set(GPtrArray *rules, const char *section, const char *key, const char *value,
		      GError **error)
{
	struct metric_rule *rule = find_rule(rules, section, error);

	if (rule && !is_key(key))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"[%s] has no key '%s'\n  use event, match, group, focus, ignore or by, "
			"and put the collector's own settings above the first section",
			section, key);
	/* After every key, so that an error names its line. */
	return rule && tally_options_set(keys, rule, key, value, error) && compile(rule, error);
}
