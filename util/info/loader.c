/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The one check of the installed library. The others run a copy of its code. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "checks.h"
#include "report.h"

#define LIBRARY "librdmastor-fi.so"

static int note_library(struct dl_phdr_info *object, size_t size, void *path)
{
	if (strcmp(basename(object->dlpi_name), LIBRARY) != 0)
		return 0;
	*(const char **)path = object->dlpi_name;
	return 1;
}

/* Needs no device. Returns 0 if libfabric has not registered it. */
static uint32_t registered_version(void)
{
	struct fi_info *providers;
	uint32_t version = 0;

	if (fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL,
		       &providers))
		return 0;
	for (const struct fi_info *at = providers; at; at = at->next)
		if (!strcmp(at->fabric_attr->prov_name, rs_provider.name))
			version = at->fabric_attr->prov_version;
	fi_freeinfo(providers);
	return version;
}

static void explain_absence(void)
{
	const char *path = getenv("FI_PROVIDER_PATH");
	const char *installed = PROVIDER_DIR "/" LIBRARY;

	if (path)
		advice("it looks in FI_PROVIDER_PATH, which is \"%s\"", path);
	if (access(installed, F_OK))
		advice("set FI_PROVIDER_PATH to the folder of " LIBRARY);
	else if (!dlopen(installed, RTLD_NOW))
		advice("%s", dlerror());
	else
		advice("export FI_PROVIDER_PATH=" PROVIDER_DIR);
}

/* It is a list with commas, and after a ^ one of providers to leave out. */
static bool lets_us_in(const char *filter)
{
	bool excludes = *filter == '^';
	size_t len = strlen(rs_provider.name);

	for (filter += excludes; *filter; filter += *filter == ',') {
		size_t item = strcspn(filter, ",");

		if (item == len && !strncasecmp(filter, rs_provider.name, len))
			return !excludes;
		filter += item;
	}
	return excludes;
}

static void check_choice(void)
{
	const char *filter = getenv("FI_PROVIDER");

	if (!filter || !*filter) {
		finding(NOTE,
			"FI_PROVIDER is not set, so a program may choose another provider");
	} else if (!lets_us_in(filter)) {
		finding(FAULT, "FI_PROVIDER=%s shuts rdmastor out", filter);
	} else {
		finding(GOOD, "FI_PROVIDER=%s", filter);
		return;
	}
	advice("export FI_PROVIDER=rdmastor");
}

void check_loader(void)
{
	uint32_t version = registered_version(), core = fi_version();
	const char *path = "built in";

	heading("libfabric");
	dl_iterate_phdr(note_library, &path);
	if (!version) {
		finding(FAULT, "libfabric %u.%u does not find the provider",
			FI_MAJOR(core), FI_MINOR(core));
		explain_absence();
	} else {
		finding(GOOD, "libfabric %u.%u finds rdmastor %u.%u: %s",
			FI_MAJOR(core), FI_MINOR(core), FI_MAJOR(version),
			FI_MINOR(version), path);
	}
	if (version && version != rs_provider.version) {
		finding(WARNING, "the other checks are of rdmastor %u.%u",
			FI_MAJOR(rs_provider.version),
			FI_MINOR(rs_provider.version));
		advice("remove one of the two installations, or correct FI_PROVIDER_PATH");
	}
	check_choice();
}
