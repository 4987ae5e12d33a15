#include "agent/perf/terms.h"

#include "agent/perf/generic.h"
#include "agent/perf/lookup.h"
#include "tally/base/list.h"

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
		return parser_point_at(parser, where, strlen(term),
				       "PMU '%s' has no event or term '%s'%s", pmu->name, term,
				       hint);
	return parser_point_at(
		parser, where, strlen(term), "unknown term '%s'%s", term,
		*hint ? hint : "; this event takes period, freq, name, call-graph and stack-size");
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
	if (!generic || generic->type == PERF_TYPE_SOFTWARE || !pmu_is_core(terms->pmu))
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
	g_autofree char *term = parser_take_until(parser, "=/" PARSER_ENDS_EVENT);
	g_autofree char *text =
		parser_take(parser, '=') ? parser_take_until(parser, "/" PARSER_ENDS_EVENT) : NULL;
	size_t length = parser->at - start;
	g_autoptr(GError) cause = NULL;
	uint64_t value = 0;

	if (!*term)
		return parser_point_at(parser, start, 0, "expected a term, such as period=1000");
	if (g_str_equal(term, "name")) {
		g_free(terms->name);
		terms->name = g_steal_pointer(&text);
		return (terms->name && *terms->name) ||
		       parser_point_at(parser, start, length, "'name' needs a value");
	}
	if (g_str_equal(term, "call-graph")) {
		terms->callers = !g_strcmp0(text, "no")	     ? CALLERS_NONE
				 : !g_strcmp0(text, "fp")    ? CALLERS_FP
				 : !g_strcmp0(text, "dwarf") ? CALLERS_DWARF
							     : CALLERS_USUAL;
		return terms->callers ||
		       parser_point_at(parser, start, length, "'call-graph' is dwarf, fp or no");
	}
	if (text && !pmu_parse_value(text, &value))
		return parser_point_at(parser, parser->at - strlen(text), strlen(text),
				       "the value of '%s' must be a number, such as 1000 or 0x3c",
				       term);
	if (g_str_equal(term, "period") || g_str_equal(term, "freq")) {
		terms->period = *term == 'p' ? value : 0;
		terms->frequency_hz = *term == 'f' ? value : 0;
		return (value && value <= INT64_MAX) ||
		       parser_point_at(parser, start, length, "'%s' needs a value from 1 to 2^63-1",
				       term);
	}
	if (g_str_equal(term, "stack-size")) {
		terms->stack_bytes = value;
		return (value && value <= EVENT_MAX_STACK_BYTES) ||
		       parser_point_at(parser, start, length, "'stack-size' is from 1 to %d",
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
	return parser_point_at(parser, start, length, "%s", cause->message);
}

bool terms_parse(struct parser *parser, struct terms *terms)
{
	if (!parser_take(parser, '/') || parser_take(parser, '/'))
		return true;
	do {
		parser_skip_space(parser);
		if (!parse_term(parser, terms))
			return false;
	} while (parser_take(parser, ','));
	return parser_take(parser, '/') ||
	       parser_point_at(parser, parser->at, 0, "expected '/' after the terms");
}

void terms_clear(struct terms *terms)
{
	if (terms->identity)
		g_string_free(terms->identity, true);
	g_free(terms->encoding.cpus);
	g_free(terms->name);
	g_free(terms->pmu_event);
	*terms = (struct terms){ 0 };
}
