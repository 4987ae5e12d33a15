#include "agent/perf/event.h"

#include "agent/perf/sysfs.h"

static void clear_event(void *element)
{
	struct event *event = element;

	g_free(event->name);
	g_free(event->unit);
	g_free(event->filter);
	g_free(event->probed_path);
	for (unsigned i = 0; i < event->n_encodings; i++)
		g_free(event->encodings[i].cpus);
}

GArray *event_list_new(void)
{
	GArray *events = g_array_new(false, true, sizeof(struct event));

	g_array_set_clear_func(events, clear_event);
	return events;
}

struct event *event_list_add_copy(GArray *events, const struct event *event, const char *suffix)
{
	struct event copy = *event;

	copy.name = g_strconcat(event->name, suffix ? "@" : NULL, suffix, NULL);
	copy.unit = g_strdup(event->unit);
	copy.filter = g_strdup(event->filter);
	copy.probed_path = g_strdup(event->probed_path);
	if (copy.probed_path)
		copy.encodings[0].config[1] = (uintptr_t)copy.probed_path;
	for (unsigned i = 0; i < copy.n_encodings; i++)
		copy.encodings[i].cpus = g_memdup2(event->encodings[i].cpus, sizeof(struct cpus));
	g_array_append_val(events, copy);
	return event_at(events, events->len - 1);
}

const struct encoding *event_encoding(const struct event *event, int cpu)
{
	for (unsigned i = 0; i < event->n_encodings; i++) {
		const struct encoding *encoding = &event->encodings[i];

		if (cpu < 0 || !encoding->cpus || cpus_has(encoding->cpus, cpu))
			return encoding;
	}
	return NULL;
}

void encoding_apply(const struct encoding *encoding, struct perf_event_attr *attr)
{
	attr->type = encoding->type;
	attr->bp_type = encoding->bp_type;
	attr->config = encoding->config[0];
	attr->config1 = encoding->config[1];
	attr->config2 = encoding->config[2];
}

void event_encode(const struct event *event, const struct encoding *encoding,
		  struct perf_event_attr *attr)
{
	encoding_apply(encoding, attr);
	attr->size = sizeof(*attr);
	attr->exclude_user = event->exclude_user;
	attr->exclude_kernel = event->exclude_kernel;
	attr->exclude_hv = event->exclude_hv;
	attr->exclude_host = event->exclude_host;
	attr->exclude_guest = event->exclude_guest;
	attr->exclude_idle = event->exclude_idle;
}

bool event_unname_pmus(struct event *event)
{
	bool named = false;

	for (unsigned i = 0; i < event->n_encodings; i++) {
		uint64_t *config = event->encodings[i].config;

		if (event_is_generic(event->encodings[i].type) && *config > PERF_HW_EVENT_MASK) {
			*config &= PERF_HW_EVENT_MASK;
			named = true;
		}
	}
	return named;
}

void event_name_modes(struct event *event, bool user, bool kernel, bool hypervisor)
{
	char *plain = event->name;

	event->name = g_strconcat(plain, g_str_has_suffix(plain, "/") ? "" : ":", user ? "u" : "",
				  kernel ? "k" : "", hypervisor ? "h" : "", NULL);
	g_free(plain);
}

void event_set_modes(struct event *event, bool user, bool kernel, bool hypervisor)
{
	event->exclude_user = !user;
	event->exclude_kernel = !kernel;
	event->exclude_hv = !hypervisor;
	if (!user || !kernel)
		event_name_modes(event, user, kernel, hypervisor);
}

bool event_is_clock(uint32_t type, uint64_t config)
{
	return type == PERF_TYPE_SOFTWARE &&
	       (config == PERF_COUNT_SW_CPU_CLOCK || config == PERF_COUNT_SW_TASK_CLOCK);
}

bool event_is_generic(uint32_t type)
{
	return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

bool event_is_uprobe(uint32_t type)
{
	int64_t of_uprobes;

	return type >= PERF_TYPE_MAX &&
	       sysfs_number(&of_uprobes, EVENT_SYSFS "/bus/event_source/devices/uprobe/type") &&
	       type == of_uprobes;
}

bool event_is_software(uint32_t type)
{
	return type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT ||
	       type == PERF_TYPE_BREAKPOINT || event_is_uprobe(type);
}
