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
#include "agent/perf/generic.h"
#include "agent/perf/lookup.h"
#include "agent/perf/pmu.h"
#include "agent/perf/uprobe.h"
#include "tally/base/list.h"
#include "tally/base/text.h"

#define MODIFIERS "ukhHGIpPDSW"
#define SPACE " \t\r\n"
#define ENDS_EVENT ",{}" SPACE
#define MAX_PRECISE 3
#define SHOWN_BYTES 40	    /* of the list, on each side of a mistake */
#define MODE_SUFFIX_BYTES 4 /* the most that event_name_modes() adds to a name */

struct parser {
	const char *text, *at, *sysfs;
	GArray *events;
	unsigned group;
	GError **error;
};

struct modifiers {
	bool user, kernel, hypervisor, host, guest, most_precise, pinned, group_read, busy, weak;
	unsigned precise;
};

/* The terms of one event. `pmu` is NULL unless they also say which event it is. */
struct terms {
	const Pmu *pmu;
	struct encoding encoding;
	GString *identity; /* those that say which event, as they were typed */
	char *pmu_event;   /* the one of them that names an event of the PMU */
	char *name;
	uint64_t period, frequency_hz;
	enum event_callers callers;
	unsigned stack_bytes;
	struct vendor_modes vendor; /* the modifiers that were part of a vendor's name */
};

static struct event *event_at(const struct parser *parser, unsigned index)
{
	return &g_array_index(parser->events, struct event, index);
}

static size_t append_printable(GString *out, const char *start, const char *end)
{
	g_autofree char *part = g_strndup(start, end - start);
	g_autofree char *printable = tally_text_printable(part);

	g_string_append(out, printable);
	return g_utf8_strlen(printable, -1);
}

/* Fails with the message, the list, and a row of marks under `length` bytes from `where`. */
static G_GNUC_PRINTF(4, 5) bool point_at(const struct parser *parser, const char *where,
					 size_t length, const char *format, ...)
{
	const char *start = where - MIN(where - parser->text, SHOWN_BYTES);
	const char *end = where + MIN(length, SHOWN_BYTES);
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *cause = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autoptr(GString) line = g_string_new(NULL);
	size_t column = append_printable(line, start, where);
	size_t width = append_printable(line, where, end);
	g_autofree char *marks = g_strnfill(MAX(width, 1), '^');
	g_autofree char *printable_cause = tally_text_printable(cause);

	append_printable(line, end, end + strnlen(end, SHOWN_BYTES));
	return tally_fail(parser->error, TALLY_ERROR_INVALID, "%s\n  %s\n  %*s%s", printable_cause,
			  line->str, (int)column, "", marks);
}

static bool take(struct parser *parser, char expected)
{
	if (*parser->at != expected)
		return false;
	parser->at++;
	return true;
}

static void skip_space(struct parser *parser)
{
	parser->at += strspn(parser->at, SPACE);
}

static char *take_until(struct parser *parser, const char *stops)
{
	const char *start = parser->at;

	parser->at += strcspn(start, stops);
	return g_strndup(start, parser->at - start);
}

static bool parse_modifiers(struct parser *parser, struct modifiers *modifiers)
{
	for (; *parser->at && !strchr(ENDS_EVENT, *parser->at); parser->at++) {
		char letter = *parser->at;

		if (letter == ':' && parser->at[1] && !strchr(ENDS_EVENT ":", parser->at[1]))
			continue;
		if (!strchr(MODIFIERS, letter))
			return point_at(parser, parser->at, 1,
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
		if (letter == 'p' && ++modifiers->precise > MAX_PRECISE)
			return point_at(parser, parser->at, 1, "the highest precision is :ppp");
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

static bool fail_unknown_term(const struct parser *parser, const char *where, const char *term,
			      const Pmu *pmu)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	tally_strv_add_all(builder, (const char *const[]){ "period", "freq", "name", "call-graph",
							   "stack-size", NULL });
	if (pmu) {
		g_auto(GStrv) events = pmu_events(pmu);
		g_auto(GStrv) terms = pmu_terms(pmu);

		tally_strv_add_all(builder, (const char *const *)events);
		tally_strv_add_all(builder, (const char *const *)terms);
		tally_strv_add_all(builder,
				   (const char *const[]){ "config", "config1", "config2", NULL });
	}

	g_auto(GStrv) candidates = g_strv_builder_end(builder);
	g_autofree char *hint = lookup_suggest(term, (const char *const *)candidates);

	if (pmu)
		return point_at(parser, where, strlen(term), "PMU '%s' has no event or term '%s'%s",
				pmu->name, term, hint);
	return point_at(parser, where, strlen(term), "unknown term '%s'%s", term,
			*hint ? hint
			      : "; this event takes period, freq, name, call-graph and stack-size");
}

/* A word with no value is the PMU's own event, a raw code, a generic event, or a flag. */
static bool set_pmu_word(struct terms *terms, const char *word, GError **error)
{
	const struct generic *generic = generic_find(word);
	struct encoding *encoding = &terms->encoding;

	if (pmu_set_event(terms->pmu, word, encoding, NULL)) {
		g_free(terms->pmu_event);
		terms->pmu_event = g_strdup(word);
		return true;
	}
	if (lookup_raw_code(word, &encoding->config[0]))
		return true;
	if (!generic || generic->type == PERF_TYPE_SOFTWARE || terms->pmu->whole_cpus ||
	    (!terms->pmu->cpus && terms->pmu->type != PERF_TYPE_RAW))
		return pmu_set_term(terms->pmu, word, 1, encoding, error);
	encoding->type = generic->type;
	encoding->config[0] = generic->config;
	if (encoding->cpus)
		encoding->config[0] |= (uint64_t)terms->pmu->type << PERF_PMU_TYPE_SHIFT;
	return true;
}

static bool parse_term(struct parser *parser, struct terms *terms)
{
	const char *start = parser->at;
	g_autofree char *term = take_until(parser, "=/" ENDS_EVENT);
	g_autofree char *text = take(parser, '=') ? take_until(parser, "/" ENDS_EVENT) : NULL;
	size_t length = parser->at - start;
	g_autoptr(GError) cause = NULL;
	uint64_t value = 0;

	if (!*term)
		return point_at(parser, start, 0, "expected a term, such as period=1000");
	if (g_str_equal(term, "name")) {
		g_free(terms->name);
		terms->name = g_steal_pointer(&text);
		return (terms->name && *terms->name) ||
		       point_at(parser, start, length, "'name' needs a value");
	}
	if (g_str_equal(term, "call-graph")) {
		terms->callers = !g_strcmp0(text, "no")	     ? CALLERS_NONE
				 : !g_strcmp0(text, "fp")    ? CALLERS_FP
				 : !g_strcmp0(text, "dwarf") ? CALLERS_DWARF
							     : CALLERS_USUAL;
		return terms->callers ||
		       point_at(parser, start, length, "'call-graph' is dwarf, fp or no");
	}
	if (text && !pmu_parse_value(text, &value))
		return point_at(parser, parser->at - strlen(text), strlen(text),
				"the value of '%s' must be a number, such as 1000 or 0x3c", term);
	if (g_str_equal(term, "period") || g_str_equal(term, "freq")) {
		terms->period = *term == 'p' ? value : 0;
		terms->frequency_hz = *term == 'f' ? value : 0;
		return (value && value <= INT64_MAX) ||
		       point_at(parser, start, length, "'%s' needs a value from 1 to 2^63-1", term);
	}
	if (g_str_equal(term, "stack-size")) {
		terms->stack_bytes = value;
		return (value && value <= EVENT_MAX_STACK_BYTES) ||
		       point_at(parser, start, length, "'stack-size' is from 1 to %d",
				EVENT_MAX_STACK_BYTES);
	}
	if (!terms->pmu)
		return fail_unknown_term(parser, start, term, NULL);
	if (text ? pmu_set_term(terms->pmu, term, value, &terms->encoding, &cause)
		 : set_pmu_word(terms, term, &cause)) {
		g_string_append_printf(terms->identity, "%s%.*s", terms->identity->len ? "," : "",
				       (int)length, start);
		return true;
	}
	if (cause->code == TALLY_ERROR_NOT_FOUND)
		return fail_unknown_term(parser, start, term, terms->pmu);
	return point_at(parser, start, length, "%s", cause->message);
}

static bool parse_terms(struct parser *parser, struct terms *terms)
{
	if (!take(parser, '/') || take(parser, '/'))
		return true;
	do {
		skip_space(parser);
		if (!parse_term(parser, terms))
			return false;
	} while (take(parser, ','));
	return take(parser, '/') || point_at(parser, parser->at, 0, "expected '/' after the terms");
}

static void clear_terms(struct terms *terms)
{
	if (terms->identity)
		g_string_free(terms->identity, true);
	g_free(terms->encoding.cpus);
	g_free(terms->name);
	g_free(terms->pmu_event);
	*terms = (struct terms){ 0 };
}

typedef struct terms Terms;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Terms, clear_terms)

static bool parse_pmu_event(struct parser *parser, const Pmu *pmu, struct terms *terms)
{
	g_autoptr(GPtrArray) cores = pmu_hybrid_cores(parser->sysfs);

	clear_terms(terms);
	terms->pmu = pmu;
	terms->encoding = pmu_encoding(pmu, cores->len);
	terms->identity = g_string_new(NULL);
	if (!parse_terms(parser, terms))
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
	g_autofree char *address = take_until(parser, ":/" ENDS_EVENT);
	struct encoding encoding = { .type = PERF_TYPE_BREAKPOINT };
	uint64_t *length = &encoding.config[2];

	if (!pmu_parse_value(address, &encoding.config[1]))
		return point_at(parser, where, strlen(address),
				"expected an address, as in mem:0x404040:w");
	if (parser->at[0] == '/' && g_ascii_isdigit(parser->at[1])) {
		where = ++parser->at;

		g_autofree char *text = take_until(parser, ":/" ENDS_EVENT);

		if (!pmu_parse_value(text, length) || *length > 8 ||
		    __builtin_popcountll(*length) != 1)
			return point_at(parser, where, strlen(text),
					"a breakpoint's length is 1, 2, 4 or 8");
	}
	where = parser->at;
	if (where[0] == ':' && where[1] && strchr("rwx", where[1]))
		for (parser->at++; *parser->at && strchr("rwx", *parser->at); parser->at++)
			encoding.bp_type |= *parser->at == 'r'	 ? HW_BREAKPOINT_R
					    : *parser->at == 'w' ? HW_BREAKPOINT_W
								 : HW_BREAKPOINT_X;
	if (encoding.bp_type > HW_BREAKPOINT_X)
		return point_at(parser, where + 1, parser->at - where - 1,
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

	g_autofree char *path = take_until(parser, ":" ENDS_EVENT);
	g_autofree char *function = take(parser, ':') ? take_until(parser, "/" ENDS_EVENT) : NULL;
	g_autoptr(GError) cause = NULL;
	struct event event = { 0 };

	if (!*path || !function || !*function)
		return point_at(parser, start, parser->at - start,
				"expected a file and a function, as in uprobe:/usr/bin/app:main");
	if (!uprobe_encode(&event, path, function, parser->sysfs, &cause))
		return point_at(parser, start, parser->at - start, "%s", cause->message);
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
		return point_at(parser, where, strlen(name), "%s", as_event->message);
	return point_at(parser, where, strlen(name), "this host has no PMU '%s'%s", name, hint);
}

static bool parse_named(struct parser *parser, struct terms *terms)
{
	const char *start = parser->at;
	g_autofree char *name = take_until(parser, "/" ENDS_EVENT);
	g_autoptr(GError) cause = NULL;
	bool like_pmu = *parser->at == '/' && !strchr(name, ':') && !lookup_is_builtin(name);

	if (!*name)
		return point_at(parser, start, 0,
				*start == '{' ? "groups do not nest" : "expected an event");
	if (strlen(name) > TALLY_MAX_LABEL_BYTES)
		return point_at(parser, start, strlen(name), "no event has so long a name");

	g_autoptr(GPtrArray) pmus = like_pmu ? pmu_find(parser->sysfs, name) : NULL;

	if (pmus && pmus->len)
		return parse_pmu_events(parser, pmus, terms);
	cut_modifiers(name);
	parser->at = start + strlen(name);
	if (lookup_name(parser->events, name, parser->sysfs, &terms->vendor, &cause))
		return parse_terms(parser, terms);
	if (cause->code != TALLY_ERROR_INVALID) {
		g_propagate_error(parser->error, g_steal_pointer(&cause));
		return false;
	}
	if (like_pmu)
		return fail_unknown_pmu(parser, start, name, cause);
	return point_at(parser, start, strlen(name), "%s", cause->message);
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

	if (parse_own_form ? !parse_own_form(parser) || !parse_terms(parser, &terms)
			   : !parse_named(parser, &terms))
		return false;
	if (!parse_modifiers(parser, &shared))
		return false;
	if (terms.vendor.has_privileges && !terms.vendor.user && !terms.vendor.kernel &&
	    !terms.vendor.hypervisor && !shared.user && !shared.kernel && !shared.hypervisor)
		return point_at(parser, start, parser->at - start,
				"this would count in no mode; add :u=1 or :k=1");
	if (parser->events->len > TALLY_MAX_READINGS)
		return point_at(parser, start, parser->at - start,
				"a capture may have at most %d events", TALLY_MAX_READINGS);
	/* The audit would take them for copies of one event, and expect them to agree. */
	if (terms.name && parser->events->len > first + 1)
		return point_at(parser, start, parser->at - start,
				"this is %u events, which cannot share one name",
				parser->events->len - first);
	for (unsigned i = first; i < parser->events->len; i++) {
		struct event *event = event_at(parser, i);

		if (terms.name) {
			g_free(event->name);
			event->name = g_strdup(terms.name);
		}
		if (strlen(event->name) + MODE_SUFFIX_BYTES > TALLY_MAX_LABEL_BYTES)
			return point_at(parser, start, parser->at - start,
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
		return point_at(parser, start, 1, "this group has no '}'");
	after.at++;
	if (*after.at == ':' && !parse_modifiers(&after, &shared))
		return false;
	do {
		skip_space(parser);
		if (!parse_event(parser, shared))
			return false;
		skip_space(parser);
	} while (take(parser, ','));
	if (*parser->at != '}')
		return point_at(parser, parser->at, 0, "expected ',' or '}'");
	parser->at = after.at;

	for (unsigned i = first; i < parser->events->len; i++) {
		pinned |= event_at(parser, i)->pinned;
		group_read |= event_at(parser, i)->group_read;
	}
	for (unsigned i = first; i < parser->events->len; i++) {
		event_at(parser, i)->group = parser->group;
		event_at(parser, i)->pinned = pinned;
		event_at(parser, i)->group_read = group_read;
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
		event_at(parser, i)->group = parser->group++;
	return true;
}

static bool parse_list(struct parser *parser)
{
	do {
		skip_space(parser);
		if (!parse_item(parser))
			return false;
		skip_space(parser);
	} while (take(parser, ','));
	return !*parser->at || point_at(parser, parser->at, 0, "expected ',' between events");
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
		parser.group = event_at(&parser, before - 1)->group + 1;
	if (parse_list(&parser))
		return true;
	g_array_set_size(events, before);
	return false;
}

/* A filtered event is another event, so the filter goes into its name. */
bool event_list_filter(GArray *events, unsigned first, const char *filter, GError **error)
{
	unsigned place = g_array_index(events, struct event, events->len - 1).place;

	for (unsigned i = first; i < events->len; i++) {
		struct event *event = &g_array_index(events, struct event, i);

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
