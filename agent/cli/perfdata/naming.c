#include "agent/cli/perfdata/naming.h"

#include "tally/error.h"

static const char *const hardware_names[] = {
	"cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend",
	"stalled-cycles-backend",
	"ref-cycles",
};

static const char *const software_names[] = {
	"cpu-clock",	"task-clock",	"page-faults",	    "context-switches", "cpu-migrations",
	"minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

char *perf_name_of_attr(const struct perf_event_attr *attr)
{
	bool narrowed = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
	/* perf leaves guests out by itself once a modifier is given, and shows only a departure. */
	bool guests = attr->exclude_host || attr->exclude_guest == (narrowed || attr->precise_ip);
	g_autoptr(GString) modifiers = g_string_new(NULL);
	GString *name = g_string_new(NULL);

	if (attr->type == PERF_TYPE_HARDWARE && attr->config < G_N_ELEMENTS(hardware_names))
		g_string_append(name, hardware_names[attr->config]);
	else if (attr->type == PERF_TYPE_SOFTWARE && attr->config < G_N_ELEMENTS(software_names))
		g_string_append(name, software_names[attr->config]);
	else if (attr->type == PERF_TYPE_RAW)
		g_string_printf(name, "r%llx", attr->config);
	else
		g_string_printf(name, "type%u/config=0x%llx/", attr->type, attr->config);

	g_string_append(modifiers, narrowed && !attr->exclude_kernel ? "k" : "");
	g_string_append(modifiers, narrowed && !attr->exclude_user ? "u" : "");
	g_string_append(modifiers, narrowed && !attr->exclude_hv ? "h" : "");
	g_string_append_len(modifiers, "ppp", attr->precise_ip);
	g_string_append(modifiers, guests && !attr->exclude_host ? "H" : "");
	g_string_append(modifiers, guests && !attr->exclude_guest ? "G" : "");
	/* With nothing left out there is nothing to say, and the name stays the usual one. */
	if (modifiers->len && strcmp(modifiers->str, "HG") != 0)
		g_string_append_printf(name, ":%s", modifiers->str);
	return g_string_free(name, false);
}
