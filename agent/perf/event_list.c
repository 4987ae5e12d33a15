/*
 * The parser of event lists:
 *
 *   list   = item { "," item }
 *   item   = event | "{" event { "," event } "}" [ ":" modifiers ]
 *   event  = ( name | breakpoint | uprobe ) [ terms ] [ ":" modifiers ]  |  pmu terms [ modifiers ]
 *   terms  = "/" [ term [ "=" value ] { "," term [ "=" value ] } ] "/"
 *
 * Colons also join the parts of tracepoints and of vendors' names, so the last parts of a name are
 * modifiers only if they have no other letters.
 */
#include <linux/hw_breakpoint.h>

#include "agent/perf/event.h"
#include "agent/perf/lookup.h"
#include "agent/perf/terms.h"
#include "agent/perf/uprobe.h"

#define MODIFIERS "ukhHGIpPDSW"
#define MODE_SUFFIX_BYTES 4 /* the most that event_name_modes() adds to a name */

struct modifiers {
	bool user, kernel, hypervisor, host, guest, most_precise, pinned, group_read, busy, weak;
	unsigned precise;
};

static bool parse_modifiers(struct parser *parser, struct modifiers *modifiers)
{
	for (; *parser->at && !strchr(PARSER_ENDS_EVENT, *parser->at); parser->at++) {
		char letter = *parser->at;

		if (letter == ':' && parser->at[1] && !strchr(PARSER_ENDS_EVENT ":", parser->at[1]))
			continue;
		if (!strchr(MODIFIERS, letter))
			return parser_point_at(
				parser, parser->at, 1,
				"expected a modifier: u, k, h, H, G, I, p, P, D, S or W");
		modifiers->user |= letter == 'u';
		modifiers->kernel |= letter == 'k';
		modifiers->hypervisor |= letter == 'h';
		modifiers->host |= letter == 'H';
		modifiers->guest |= letter == 'G';
		modifiers->most_precise |= letter == 'P';
		modifiers->busy |= letter == 'I';
		modifiers->weak |= letter == 'W';
		modifiers->pinned |= letter == 'D';
		modifiers->group_read |= letter == 'S';
		if (letter == 'p' && ++modifiers->precise > EVENT_MAX_PRECISE)
			return parser_point_at(parser, parser->at, 1,
					       "the highest precision is :ppp");
	}
	return true;
}

/* The modes in a vendor's name add to ours, as an event's add to its group's. */
static void apply_modes(struct event *event, const struct modifiers *ours,
			const struct terms *terms)
{
	bool user = ours->user || terms->vendor.user, kernel = ours->kernel || terms->vendor.kernel;
	bool hypervisor = ours->hypervisor || terms->vendor.hypervisor;

	if (!user && !kernel && !hypervisor)
		return;
	if (!terms->vendor.has_privileges || terms->name) {
		event_set_modes(event, user, kernel, hypervisor);
		return;
	}
	/* The name already shows the vendor's. */
	if (ours->user || ours->kernel || ours->hypervisor)
		event_name_modes(event, ours->user, ours->kernel, ours->hypervisor);
	event->exclude_user = !user;
	event->exclude_kernel = !kernel;
	event->exclude_hv = !hypervisor;
}

static void apply_modifiers(struct event *event, const struct modifiers *modifiers,
			    const struct terms *terms)
{
	bool host = modifiers->host || terms->vendor.host;
	bool guest = modifiers->guest || terms->vendor.guest;

	apply_modes(event, modifiers, terms);
	event->exclude_host = guest && !host;
	event->exclude_guest = host && !guest;
	event->precise = modifiers->precise;
	event->most_precise = modifiers->most_precise;
	event->exclude_idle = modifiers->busy;
	event->weak = modifiers->weak;
	event->pinned = modifiers->pinned;
	event->group_read = modifiers->group_read;
}

static bool parse_pmu_event(struct parser *parser, const Pmu *pmu, struct terms *terms)
{
	g_autoptr(GPtrArray) cores = pmu_hybrid_cores(parser->sysfs);

	terms_clear(terms);
	terms->pmu = pmu;
	terms->encoding = pmu_encoding(pmu, cores->len);
	terms->identity = g_string_new(NULL);
	if (!terms_parse(parser, terms))
		return false;

	struct event event = { .name = g_strdup_printf("%s/%s/", pmu->name, terms->identity->str),
			       .encodings = { terms->encoding },
			       .n_encodings = 1,
			       .whole_cpus = pmu->whole_cpus };

	terms->encoding.cpus = NULL;
	if (terms->pmu_event)
		pmu_read_unit(pmu, terms->pmu_event, &event);
	g_array_append_val(parser->events, event);
	return true;
}

/* The same terms make one event on each PMU. */
static bool parse_pmu_events(struct parser *parser, const GPtrArray *pmus, struct terms *terms)
{
	const char *start = parser->at;

	for (unsigned i = 0; i < pmus->len; i++) {
		parser->at = start;
		if (!parse_pmu_event(parser, pmus->pdata[i], terms))
			return false;
	}
	return true;
}

/* mem:ADDRESS[/LENGTH][:ACCESS] */
static bool parse_breakpoint(struct parser *parser)
{
	const char *start = parser->at, *where = parser->at += strlen("mem:");
	g_autofree char *address = parser_take_until(parser, ":/" PARSER_ENDS_EVENT);
	struct encoding encoding = { .type = PERF_TYPE_BREAKPOINT };
	uint64_t *length = &encoding.config[2];

	if (!pmu_parse_value(address, &encoding.config[1]))
		return parser_point_at(parser, where, strlen(address),
				       "expected an address, as in mem:0x404040:w");
	if (parser->at[0] == '/' && g_ascii_isdigit(parser->at[1])) {
		where = ++parser->at;

		g_autofree char *text = parser_take_until(parser, ":/" PARSER_ENDS_EVENT);

		if (!pmu_parse_value(text, length) || *length > 8 ||
		    __builtin_popcountll(*length) != 1)
			return parser_point_at(parser, where, strlen(text),
					       "a breakpoint's length is 1, 2, 4 or 8");
	}
	where = parser->at;
	if (where[0] == ':' && where[1] && strchr("rwx", where[1]))
		for (parser->at++; *parser->at && strchr("rwx", *parser->at); parser->at++)
			encoding.bp_type |= *parser->at == 'r'	 ? HW_BREAKPOINT_R
					    : *parser->at == 'w' ? HW_BREAKPOINT_W
								 : HW_BREAKPOINT_X;
	if (encoding.bp_type > HW_BREAKPOINT_X)
		return parser_point_at(
			parser, where + 1, parser->at - where - 1,
			"a breakpoint watches data (r, w or rw) or code (x), not both");
	if (!encoding.bp_type)
		encoding.bp_type = HW_BREAKPOINT_RW;
	if (!*length)
		*length = encoding.bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;

	struct event event = { .name = g_strndup(start, parser->at - start),
			       .encodings = { encoding },
			       .n_encodings = 1 };

	g_array_append_val(parser->events, event);
	return true;
}

/* uprobe:FILE:FUNCTION[%return]. A function's name may have "::" in it. */
static bool parse_uprobe(struct parser *parser)
{
	const char *start = parser->at;

	parser->at += strlen("uprobe:");

	g_autofree char *path = parser_take_until(parser, ":" PARSER_ENDS_EVENT);
	g_autofree char *function =
		parser_take(parser, ':') ? parser_take_until(parser, "/" PARSER_ENDS_EVENT) : NULL;
	g_autoptr(GError) cause = NULL;
	struct event event = { 0 };

	if (!*path || !function || !*function)
		return parser_point_at(
			parser, start, parser->at - start,
			"expected a file and a function, as in uprobe:/usr/bin/app:main");
	if (!uprobe_encode(&event, path, function, parser->sysfs, &cause))
		return parser_point_at(parser, start, parser->at - start, "%s", cause->message);
	event.name = g_strndup(start, parser->at - start);
	g_array_append_val(parser->events, event);
	return true;
}

static void cut_modifiers(char *name)
{
	char *first = strchr(name, ':'), *last;
	g_autofree char *head = first ? g_strndup(name, first - name) : NULL;

	if (head && lookup_is_builtin(head))
		*first = '\0';
	while ((last = strrchr(name, ':')) && last > name && last[-1] != ':' &&
	       !last[1 + strspn(last + 1, MODIFIERS)])
		*last = '\0';
}

static bool fail_unknown_pmu(const struct parser *parser, const char *where, const char *name,
			     const GError *as_event)
{
	g_auto(GStrv) names = pmu_names(parser->sysfs);
	g_autofree char *hint = lookup_suggest(name, (const char *const *)names);
	const char *terms = where + strlen(name) + 1;

	if (!*hint && (g_str_has_prefix(terms, "period") || g_str_has_prefix(terms, "freq")))
		return parser_point_at(parser, where, strlen(name), "%s", as_event->message);
	return parser_point_at(parser, where, strlen(name), "this host has no PMU '%s'%s", name,
			       hint);
}

static bool parse_named(struct parser *parser, struct terms *terms)
{
	const char *start = parser->at;
	g_autofree char *name = parser_take_until(parser, "/" PARSER_ENDS_EVENT);
	g_autoptr(GError) cause = NULL;
	bool like_pmu = *parser->at == '/' && !strchr(name, ':') && !lookup_is_builtin(name);

	if (!*name)
		return parser_point_at(parser, start, 0,
				       *start == '{' ? "groups do not nest" : "expected an event");
	if (strlen(name) > TALLY_MAX_LABEL_BYTES)
		return parser_point_at(parser, start, strlen(name), "no event has so long a name");

	g_autoptr(GPtrArray) pmus = like_pmu ? pmu_find(parser->sysfs, name) : NULL;

	if (pmus && pmus->len)
		return parse_pmu_events(parser, pmus, terms);
	cut_modifiers(name);
	parser->at = start + strlen(name);
	if (lookup_name(parser->events, name, parser->sysfs, &terms->vendor, &cause))
		return terms_parse(parser, terms);
	if (cause->code != TALLY_ERROR_INVALID) {
		g_propagate_error(parser->error, g_steal_pointer(&cause));
		return false;
	}
	if (like_pmu)
		return fail_unknown_pmu(parser, start, name, cause);
	return parser_point_at(parser, start, strlen(name), "%s", cause->message);
}

/* `shared` has the modifiers of the group, to which the event's own are added. */
static bool parse_event(struct parser *parser, struct modifiers shared)
{
	const char *start = parser->at;
	unsigned first = parser->events->len;
	g_auto(Terms) terms = { 0 };
	bool (*parse_own_form)(struct parser *) = g_str_has_prefix(start, "mem:") ? parse_breakpoint
						  : g_str_has_prefix(start, "uprobe:")
							  ? parse_uprobe
							  : NULL;

	if (parse_own_form ? !parse_own_form(parser) || !terms_parse(parser, &terms)
			   : !parse_named(parser, &terms))
		return false;
	if (!parse_modifiers(parser, &shared))
		return false;
	if (terms.vendor.has_privileges && !terms.vendor.user && !terms.vendor.kernel &&
	    !terms.vendor.hypervisor && !shared.user && !shared.kernel && !shared.hypervisor)
		return parser_point_at(parser, start, parser->at - start,
				       "this would count in no mode; add :u=1 or :k=1");
	if (parser->events->len > TALLY_MAX_READINGS)
		return parser_point_at(parser, start, parser->at - start,
				       "a capture may have at most %d events", TALLY_MAX_READINGS);
	/* The audit would take them for copies of one event, and expect them to agree. */
	if (terms.name && parser->events->len > first + 1)
		return parser_point_at(parser, start, parser->at - start,
				       "this is %u events, which cannot share one name",
				       parser->events->len - first);
	for (unsigned i = first; i < parser->events->len; i++) {
		struct event *event = event_at(parser->events, i);

		if (terms.name) {
			g_free(event->name);
			event->name = g_strdup(terms.name);
		}
		if (strlen(event->name) + MODE_SUFFIX_BYTES > TALLY_MAX_LABEL_BYTES)
			return parser_point_at(
				parser, start, parser->at - start,
				"this event's name is too long; give it one with name=");
		event->place = start - parser->text;
		event->callers = terms.callers;
		event->stack_bytes = terms.stack_bytes;
		event->period = terms.period;
		event->frequency_hz = terms.frequency_hz;
		apply_modifiers(event, &shared, &terms);
	}
	return true;
}

/* The modifiers come last, but are read first, so that each member is named once. */
static bool parse_group(struct parser *parser)
{
	const char *start = parser->at++;
	struct parser after = *parser;
	struct modifiers shared = { 0 };
	unsigned first = parser->events->len;
	bool pinned = false, group_read = false;

	after.at = strchr(start, '}');
	if (!after.at)
		return parser_point_at(parser, start, 1, "this group has no '}'");
	after.at++;
	if (*after.at == ':' && !parse_modifiers(&after, &shared))
		return false;
	do {
		parser_skip_space(parser);
		if (!parse_event(parser, shared))
			return false;
		parser_skip_space(parser);
	} while (parser_take(parser, ','));
	if (*parser->at != '}')
		return parser_point_at(parser, parser->at, 0, "expected ',' or '}'");
	parser->at = after.at;

	for (unsigned i = first; i < parser->events->len; i++) {
		pinned |= event_at(parser->events, i)->pinned;
		group_read |= event_at(parser->events, i)->group_read;
	}
	for (unsigned i = first; i < parser->events->len; i++) {
		event_at(parser->events, i)->group = parser->group;
		event_at(parser->events, i)->pinned = pinned;
		event_at(parser->events, i)->group_read = group_read;
	}
	parser->group++;
	return true;
}

static bool parse_item(struct parser *parser)
{
	unsigned first = parser->events->len;

	if (*parser->at == '{')
		return parse_group(parser);
	if (!parse_event(parser, (struct modifiers){ 0 }))
		return false;
	for (unsigned i = first; i < parser->events->len; i++)
		event_at(parser->events, i)->group = parser->group++;
	return true;
}

static bool parse_list(struct parser *parser)
{
	do {
		parser_skip_space(parser);
		if (!parse_item(parser))
			return false;
		parser_skip_space(parser);
	} while (parser_take(parser, ','));
	return !*parser->at ||
	       parser_point_at(parser, parser->at, 0, "expected ',' between events");
}

bool event_list_parse(GArray *events, const char *text, const char *sysfs, GError **error)
{
	struct parser parser = { text, text, sysfs, events, 0, error };
	unsigned before = events->len;

	if (strlen(text) > EVENT_MAX_LIST_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a list of events may have at most %d bytes",
				  EVENT_MAX_LIST_BYTES);
	if (before)
		parser.group = event_at(events, before - 1)->group + 1;
	if (parse_list(&parser))
		return true;
	g_array_set_size(events, before);
	return false;
}

/* A filtered event is another event, so the filter goes into its name. */
bool event_list_filter(GArray *events, unsigned first, const char *filter, GError **error)
{
	unsigned place = event_at(events, events->len - 1)->place;

	for (unsigned i = first; i < events->len; i++) {
		struct event *event = event_at(events, i);

		if (event->place != place)
			continue;
		if (event->encodings[0].type != PERF_TYPE_TRACEPOINT)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "--filter must follow a tracepoint, and '%s' is none",
					  event->name);
		g_autofree char *name = g_steal_pointer(&event->name);
		g_autofree char *earlier = g_steal_pointer(&event->filter);

		event->name = g_strdup_printf("%s[%s]", name, filter);
		event->filter = earlier ? g_strdup_printf("(%s) && (%s)", earlier, filter)
					: g_strdup(filter);
		if (strlen(event->name) + MODE_SUFFIX_BYTES > TALLY_MAX_LABEL_BYTES)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the filter of '%s' is too long to be part of its name",
					  name);
	}
	return true;
}

bool event_list_check(const char *text, GError **error)
{
	g_autoptr(GArray) events = event_list_new();

	return event_list_parse(events, text, EVENT_SYSFS, error);
}
