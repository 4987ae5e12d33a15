#include "agent/perf/pmu.h"

#include "agent/perf/sysfs.h"

#define DEVICES "%s/bus/event_source/devices"

static const char *const config_words[] = { "config", "config1", "config2" };

GStrv pmu_names(const char *sysfs)
{
	return sysfs_list(DEVICES, sysfs);
}

/* A kind of core whose CPUs are all offline has an empty list. */
static struct cpus *read_cpus(const Pmu *pmu, const char *file)
{
	g_autofree char *text = sysfs_text("%s/%s", pmu->path, file);
	struct cpus *cpus = text ? g_new(struct cpus, 1) : NULL;

	if (cpus)
		cpus_parse(text, cpus, NULL);
	return cpus;
}

Pmu *pmu_open(const char *sysfs, const char *name)
{
	g_autoptr(Pmu) pmu = g_new0(Pmu, 1);
	int64_t type;

	pmu->name = g_strdup(name);
	pmu->path = g_strdup_printf(DEVICES "/%s", sysfs, name);
	if (!sysfs_number(&type, "%s/type", pmu->path))
		return NULL;
	pmu->type = (uint32_t)type;
	pmu->cpus = read_cpus(pmu, "cpumask");
	pmu->whole_cpus = pmu->cpus;
	if (!pmu->cpus)
		pmu->cpus = read_cpus(pmu, "cpus");
	return g_steal_pointer(&pmu);
}

void pmu_free(Pmu *pmu)
{
	if (!pmu)
		return;
	g_free(pmu->name);
	g_free(pmu->path);
	g_free(pmu->cpus);
	g_free(pmu);
}

static bool is_numbered_copy(const char *copy, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(copy, name, length) && copy[length] == '_' &&
	       g_ascii_string_to_unsigned(copy + length + 1, 10, 0, UINT64_MAX, NULL, NULL);
}

GPtrArray *pmu_find(const char *sysfs, const char *name)
{
	GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)pmu_free);
	Pmu *pmu = pmu_open(sysfs, name);
	g_auto(GStrv) names = pmu ? NULL : pmu_names(sysfs);

	if (pmu)
		g_ptr_array_add(found, pmu);
	for (char **copy = names; copy && *copy; copy++)
		if (is_numbered_copy(*copy, name) && (pmu = pmu_open(sysfs, *copy)))
			g_ptr_array_add(found, pmu);
	return found;
}

GPtrArray *pmu_hybrid_cores(const char *sysfs)
{
	GPtrArray *cores = g_ptr_array_new_with_free_func((GDestroyNotify)pmu_free);
	g_auto(GStrv) names = pmu_names(sysfs);

	for (char **name = names; *name && cores->len < EVENT_MAX_ENCODINGS; name++) {
		/* A server has a hundred other PMUs, and this is asked for each event. */
		g_autofree char *cpus = sysfs_text(DEVICES "/%s/cpus", sysfs, *name);
		g_autoptr(Pmu) pmu = cpus ? pmu_open(sysfs, *name) : NULL;

		if (pmu && pmu->cpus && !pmu->whole_cpus)
			g_ptr_array_add(cores, g_steal_pointer(&pmu));
	}
	if (cores->len == 1)
		g_ptr_array_set_size(cores, 0);
	return cores;
}

GStrv pmu_events(const Pmu *pmu)
{
	GStrv names = sysfs_list("%s/events", pmu->path);
	char **kept = names;

	/* NAME.scale, NAME.unit and the like describe an event. */
	for (char **name = names; *name; name++) {
		if (strchr(*name, '.'))
			g_free(*name);
		else
			*kept++ = *name;
	}
	*kept = NULL;
	return names;
}

GStrv pmu_terms(const Pmu *pmu)
{
	return sysfs_list("%s/format", pmu->path);
}

struct encoding pmu_encoding(const Pmu *pmu, bool hybrid)
{
	struct encoding encoding = { .type = pmu->type };

	if (pmu->cpus && (hybrid || pmu->whole_cpus))
		encoding.cpus = g_memdup2(pmu->cpus, sizeof(*pmu->cpus));
	return encoding;
}

void pmu_read_unit(const Pmu *pmu, const char *name, struct event *event)
{
	g_autofree char *unit = sysfs_text("%s/events/%s.unit", pmu->path, name);
	g_autofree char *scale = sysfs_text("%s/events/%s.scale", pmu->path, name);

	if (event->unit_scale || (!unit && !scale))
		return;
	event->unit = g_strndup(unit, TALLY_MAX_LABEL_BYTES);
	event->unit_scale = scale ? g_ascii_strtod(scale, NULL) : 1;
}

bool pmu_parse_value(const char *text, uint64_t *value)
{
	bool hexadecimal = !g_ascii_strncasecmp(text, "0x", 2);

	return g_ascii_string_to_unsigned(text + (hexadecimal ? 2 : 0), hexadecimal ? 16 : 10, 0,
					  UINT64_MAX, value, NULL);
}

static uint64_t *find_word(struct encoding *encoding, const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(config_words); i++)
		if (g_str_equal(name, config_words[i]))
			return &encoding->config[i];
	return NULL;
}

/* A format is like "config:0-7,32-35": a word, and bits that are listed as CPUs are. */
bool pmu_set_term(const Pmu *pmu, const char *term, uint64_t value, struct encoding *encoding,
		  GError **error)
{
	uint64_t *word = find_word(encoding, term);

	if (word) {
		*word = value;
		return true;
	}

	g_autofree char *format = sysfs_text("%s/format/%s", pmu->path, term);

	if (!format)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND, "PMU '%s' has no term '%s'",
				  pmu->name, term);

	g_auto(GStrv) parts = g_strsplit(format, ":", 2);
	struct cpus bits;

	if (g_strv_length(parts) != 2 || !(word = find_word(encoding, parts[0])) ||
	    !cpus_parse(parts[1], &bits, NULL) || cpus_next(&bits, 63) >= 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "term '%s' has the format '%s', which Tally cannot set", term,
				  format);
	CPUS_FOREACH (bit, &bits) {
		*word = (*word & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
		value >>= 1;
	}
	return !value || tally_fail(error, TALLY_ERROR_INVALID,
				    "the value of '%s' is too large: it has %u bits", term,
				    cpus_count(&bits));
}

bool pmu_set_event(const Pmu *pmu, const char *name, struct encoding *encoding, GError **error)
{
	g_autofree char *text =
		strchr(name, '.') ? NULL : sysfs_text("%s/events/%s", pmu->path, name);

	if (!text)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND, "PMU '%s' has no event '%s'",
				  pmu->name, name);

	g_auto(GStrv) terms = g_strsplit(text, ",", 0);

	for (char **term = terms; *term; term++) {
		char *equals = strchr(*term, '=');
		uint64_t value = 1;

		if (equals)
			*equals = '\0';
		/* "?" marks a term that is the user's to give, and a period is only advice. */
		if ((equals && !pmu_parse_value(equals + 1, &value)) ||
		    g_str_equal(*term, "period"))
			continue;
		if (!pmu_set_term(pmu, *term, value, encoding, error))
			return false;
	}
	return true;
}
