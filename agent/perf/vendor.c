#include "agent/perf/vendor.h"

/* After the kernel's header, so that the library's older copy of it is left out. */
#include <perfmon/pfmlib_perf_event.h>

/* The library has no locks of its own. */
static GRecMutex lock;

static bool start_library(void)
{
	static bool tried, started;

	if (!tried)
		started = pfm_initialize() == PFM_SUCCESS;
	tried = true;
	return started;
}

/* The library takes a modifier after a colon or a dot, in any case, with or without a value. */
static bool has_modifier(const char *name, const char *modifier)
{
	size_t length = strlen(modifier);

	for (const char *at = name; (at = strpbrk(at, ":.")); at++)
		if (g_ascii_strncasecmp(at + 1, modifier, length) == 0 &&
		    strchr(":.=", at[1 + length]))
			return true;
	return false;
}

/* The library fills in defaults that are not perf's, so only what the name asks for is taken. */
static struct vendor_modes modes_of(const char *name, const struct perf_event_attr *attr)
{
	bool has_privileges =
		has_modifier(name, "u") || has_modifier(name, "k") || has_modifier(name, "h");
	bool has_side = has_modifier(name, "mh") || has_modifier(name, "mg");

	return (struct vendor_modes){
		.has_privileges = has_privileges,
		.user = has_privileges && !attr->exclude_user,
		.kernel = has_privileges && !attr->exclude_kernel,
		.hypervisor = has_modifier(name, "h") && !attr->exclude_hv,
		.host = has_side && !attr->exclude_host,
		.guest = has_side && !attr->exclude_guest,
	};
}

static bool is_uncore(int index)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

	return pfm_get_event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS &&
	       pfm_get_pmu_info(event.pmu, &pmu) == PFM_SUCCESS && pmu.type == PFM_PMU_TYPE_UNCORE;
}

bool vendor_encode(const char *name, struct encoding *encoding, struct vendor_modes *modes,
		   GError **error)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };

	if (!start_library())
		return tally_fail(error, TALLY_ERROR_NOT_FOUND, "libpfm4 did not start");

	int status =
		pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);

	if (status != PFM_SUCCESS)
		return tally_fail(error,
				  status == PFM_ERR_NOTFOUND ? TALLY_ERROR_NOT_FOUND
							     : TALLY_ERROR_INVALID,
				  "libpfm4 cannot encode '%s': %s", name, pfm_strerror(status));
	/* Where sysfs lacks the PMU, the library may give the same code to the core's. */
	if (attr.type == PERF_TYPE_RAW && is_uncore(request.idx))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is an uncore event, and this kernel does not have its PMU",
				  name);
	*encoding = (struct encoding){ .type = attr.type,
				       .config = { attr.config, attr.config1, attr.config2 } };
	*modes = modes_of(name, &attr);
	return true;
}

static void visit_event(const char *pmu, int index, vendor_visit visit, void *context)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	bool has_masks = false;

	if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
		return;

	g_autofree char *name = g_strdup_printf("%s::%s", pmu, event.name);

	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;

		g_autofree char *whole = g_strdup_printf("%s:%s", name, mask.name);

		visit(context, whole, mask.desc);
		has_masks = true;
	}
	if (!has_masks)
		visit(context, name, event.desc);
}

void vendor_each(const char *pmu, vendor_visit visit, void *context)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);

	if (!start_library())
		return;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t info = { .size = sizeof(info) };

		if (pfm_get_pmu_info(id, &info) != PFM_SUCCESS)
			continue;
		/* The library's "perf" PMU only repeats the kernel's generic events. */
		if (pmu ? g_ascii_strcasecmp(pmu, info.name) != 0
			: !info.is_present || info.type == PFM_PMU_TYPE_OS_GENERIC)
			continue;
		for (int index = info.first_event; index >= 0; index = pfm_get_event_next(index))
			visit_event(info.name, index, visit, context);
	}
}
