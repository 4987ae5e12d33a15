#include "agent/control/sections.h"

#include "agent/control/rate.h"
#include "agent/perf/event.h"

#define SECTION_WORD "capture"
#define MAX_SECTIONS 16
#define DEFAULT_COOLDOWN_NS (600 * NS_PER_S)
#define MAX_COOLDOWN_NS (NS_PER_S * 3600 * 24 * 365)

TallyOrder *sections_find(const Settings *settings, const char *name)
{
	for (unsigned i = 0; i < settings->captures->len; i++) {
		TallyOrder *order = settings->captures->pdata[i];

		if (strcmp(order->name, name) == 0)
			return order;
	}
	return NULL;
}

static TallyOrder *section_order(Settings *settings, const char *section, GError **error)
{
	size_t length = strcspn(section, " \t");
	g_autofree char *name = g_strstrip(g_strdup(section + length));

	if (length != strlen(SECTION_WORD) || !*name ||
	    g_ascii_strncasecmp(section, SECTION_WORD, length) != 0) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"there is no section [%s]\n  sections are [capture NAME]", section);
		return NULL;
	}

	TallyOrder *known = sections_find(settings, name);
	if (known)
		return known;
	if (settings->captures->len == MAX_SECTIONS) {
		tally_error_set(error, TALLY_ERROR_INVALID, "a file defines at most %d captures",
				MAX_SECTIONS);
		return NULL;
	}

	g_autoptr(TallyOrder) order = tally_order_new();
	if (!tally_order_set(order, "name", name, error))
		return NULL;
	g_ptr_array_insert(settings->captures, strcmp(name, TALLY_DEFAULT_CAPTURE) ? -1 : 0, order);
	return g_steal_pointer(&order);
}

static bool is_key(const char *key, const char *name)
{
	return g_ascii_strcasecmp(key, name) == 0;
}

void trigger_free(struct trigger *trigger)
{
	tally_order_free(trigger->order);
	g_free(trigger->name);
	g_free(trigger);
}

/* NULL if the section has had neither of a trigger's keys. */
static struct trigger *find_trigger(const Settings *settings, const char *name)
{
	for (unsigned i = 0; i < settings->triggers->len; i++)
		if (g_str_equal(((struct trigger *)settings->triggers->pdata[i])->name, name))
			return settings->triggers->pdata[i];
	return NULL;
}

static bool set_trigger_key(Settings *settings, const char *name, const char *key,
			    const char *value, GError **error)
{
	struct trigger *trigger = find_trigger(settings, name);

	if (!trigger) {
		trigger = g_new(struct trigger, 1);
		*trigger = (struct trigger){ g_strdup(name), .cooldown_ns = DEFAULT_COOLDOWN_NS };
		g_ptr_array_add(settings->triggers, trigger);
	}
	if (is_key(key, "cooldown"))
		return tally_parse_duration(value, &trigger->cooldown_ns, error) &&
		       (trigger->cooldown_ns <= MAX_COOLDOWN_NS ||
			tally_fail(error, TALLY_ERROR_INVALID, "cooldown may be at most %s",
				   tally_duration_text(MAX_COOLDOWN_NS).text));
	if (trigger->has_condition)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"a section has one trigger\n  give the other a section of its own");
	trigger->has_condition = true;
	return condition_parse(value, &trigger->condition, error);
}

bool sections_set(Settings *settings, const char *section, const char *key, const char *value,
		  GError **error)
{
	TallyOrder *order = section_order(settings, section, error);
	struct cpus cpus;

	if (!order)
		return false;
	if (is_key(key, "name"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a capture here is named by its section, so it takes no 'name'");
	if (is_key(key, "trigger") || is_key(key, "cooldown"))
		return set_trigger_key(settings, order->name, key, value, error);
	return tally_order_set(order, key, value, error) &&
	       (!(is_key(key, "events") || is_key(key, "counters")) ||
		event_list_check(value, error)) &&
	       (!is_key(key, "cpus") || cpus_parse(value, &cpus, error));
}

/* Why the section could never run, or NULL. */
static const char *find_fault(const Settings *settings, const TallyOrder *order)
{
	const struct trigger *trigger = find_trigger(settings, order->name);

	if (!trigger || !trigger->has_condition)
		return trigger || order->duration_ns ? "is always on, and takes 'duration' and "
						       "'cooldown' only with a trigger"
						     : NULL;
	if (g_str_equal(order->name, TALLY_DEFAULT_CAPTURE))
		return "is always on\n  give the triggered capture another name";
	if (settings->labels && g_strv_length(settings->labels) >= TALLY_MAX_LABELS)
		return "adds the label " TALLY_TRIGGER_LABEL
		       ", for which there is no room\n  give the agent one label less";
	if (trigger->condition.of_cgroup && !order->cgroup)
		return "watches a cgroup's account, so it needs the key cgroup";
	if (order->duration_ns > settings->limits.duration_ns)
		return "has a duration past this host's max-duration\n  shorten it, or raise that";
	return NULL;
}

bool sections_check(const Settings *settings, GError **error)
{
	for (unsigned i = 0; i < settings->captures->len; i++) {
		const TallyOrder *order = settings->captures->pdata[i];
		const char *fault = find_fault(settings, order);
		g_autoptr(GError) refusal = NULL;
		unsigned n_events;

		if (fault)
			return tally_fail(error, TALLY_ERROR_INVALID, "[capture %s] %s",
					  order->name, fault);
		/* An event that does not exist yet may do so by the time of the spike. */
		if (find_trigger(settings, order->name) &&
		    !rate_check(order, settings->limits.rate_hz, &n_events, &refusal) &&
		    refusal->code == TALLY_ERROR_UNSUPPORTED)
			return tally_fail(error, TALLY_ERROR_INVALID, "[capture %s] %s",
					  order->name, refusal->message);
	}
	return true;
}

void sections_separate(Settings *settings)
{
	for (unsigned i = settings->captures->len; i--;) {
		struct trigger *trigger =
			find_trigger(settings, ((TallyOrder *)settings->captures->pdata[i])->name);

		if (trigger)
			trigger->order = g_ptr_array_steal_index(settings->captures, i);
	}
}
