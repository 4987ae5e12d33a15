#include "agent/perfdata/naming.h"

#include "agent/perf/generic.h"

char *perf_name_of_attr(const struct perf_event_attr *attr)
{
	bool narrowed = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
	/* perf leaves guests out by itself once a modifier is given, and shows only a departure. */
	bool guests = attr->exclude_host || attr->exclude_guest == (narrowed || attr->precise_ip);
	g_autoptr(GString) modifiers = g_string_new(NULL);
	const char *generic = generic_name(attr->type, attr->config);
	GString *name = g_string_new(NULL);

	if (generic)
		g_string_append(name, generic);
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
