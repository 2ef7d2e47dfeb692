/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The settings of verbs and ofi_rxm, which old job scripts still set. One that
 * has a counterpart here replaces its default. A bad value is only ignored.
 */
#include "base/options.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/job.h"
#include "base/log.h"

#define RXM_BUFFER_SIZE 16384
/* By default ofi_rxm copies up to so many buffers, if they are below 64 KiB. */
#define RXM_SEGMENTS 8

/* As libfabric reads it: 0x10 and 020 are 16, and -1 is the largest. */
static bool parse_number(const char *text, unsigned int *value)
{
	char *end;
	size_t number = strtoul(text, &end, 0);

	if (end == text || end[strspn(end, RS_SPACES)])
		return false;
	*value = (unsigned int)rs_min(number, UINT_MAX);
	return true;
}

/* Only these two of libfabric's monitors have a counterpart. */
static bool parse_monitor(const char *text, unsigned int *is_on)
{
	if (strcmp(text, "userfaultfd") != 0 && strcmp(text, "disabled") != 0)
		return false;
	*is_on = *text == 'u';
	return true;
}

enum old {
	IFACE,
	DEVICE_NAME,
	UNIVERSE_SIZE,
	MAX_COUNT,
	MONITOR,
	BUFFER_SIZE,
	SAR_LIMIT,
	USE_SRX,
	AUTO_PROGRESS,
};

static const struct {
	const char *name;
	/* NULL for a list of names. On failure *@value is as it was. */
	bool (*parse)(const char *text, unsigned int *value);
} obeyed[] = {
	[IFACE] = { "FI_VERBS_IFACE", NULL },
	[DEVICE_NAME] = { "FI_VERBS_DEVICE_NAME", NULL },
	[UNIVERSE_SIZE] = { "FI_UNIVERSE_SIZE", parse_number },
	[MAX_COUNT] = { "FI_MR_CACHE_MAX_COUNT", parse_number },
	[MONITOR] = { "FI_MR_CACHE_MONITOR", parse_monitor },
	[BUFFER_SIZE] = { "FI_OFI_RXM_BUFFER_SIZE", parse_number },
	[SAR_LIMIT] = { "FI_OFI_RXM_SAR_LIMIT", parse_number },
	[USE_SRX] = { "FI_OFI_RXM_USE_SRX", rs_options_parse_switch },
	[AUTO_PROGRESS] = { "FI_OFI_RXM_DATA_AUTO_PROGRESS",
			    rs_options_parse_switch },
};

static bool read_old(enum old old, unsigned int *value)
{
	const char *text = getenv(obeyed[old].name);

	return text && obeyed[old].parse(text, value);
}

/* The largest message that ofi_rxm would copy. */
static void read_eager_limit(unsigned int *limit)
{
	unsigned int buffer = RXM_BUFFER_SIZE, segmented;
	bool has_buffer = read_old(BUFFER_SIZE, &buffer);

	if (buffer > UINT16_MAX)
		*limit = buffer;
	else if (read_old(SAR_LIMIT, &segmented))
		*limit = (unsigned int)rs_max(buffer, segmented);
	else if (has_buffer)
		*limit = RXM_SEGMENTS * buffer;
}

void rs_migrate_settings(struct rs_options *options)
{
	unsigned int has_monitor;

	read_old(MAX_COUNT, &options->mr_cache_size);
	if (read_old(MONITOR, &has_monitor) && !has_monitor)
		options->mr_cache_size = 0;
	read_eager_limit(&options->eager_limit);
	read_old(USE_SRX, &options->srq);
	read_old(AUTO_PROGRESS, &options->auto_progress);
}

static struct rs_names names_in(enum old old)
{
	return (struct rs_names){ obeyed[old].name, getenv(obeyed[old].name) };
}

struct rs_selection rs_migrate_selection(void)
{
	return (struct rs_selection){ names_in(IFACE), names_in(DEVICE_NAME) };
}

unsigned int rs_migrate_peers(void)
{
	unsigned int peers = 0;

	read_old(UNIVERSE_SIZE, &peers);
	return peers;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* @entry is NAME=VALUE, and @len the length of the name. */
static bool is_ignored(const char *entry, size_t len)
{
	unsigned int value;

	if (!entry[len] || !entry[len + 1])
		return false;
	for (enum old old = 0; old < RS_ARRAY_SIZE(obeyed); old++)
		if (strlen(obeyed[old].name) == len &&
		    starts_with(entry, obeyed[old].name))
			return obeyed[old].parse && !read_old(old, &value);
	return starts_with(entry, "FI_VERBS_") ||
	       starts_with(entry, "FI_OFI_RXM_") ||
	       starts_with(entry, "FI_MR_CACHE_");
}

void rs_migrate_name_ignored(void)
{
	static atomic_flag is_done = ATOMIC_FLAG_INIT;
	char list[768];
	size_t used = 0, rank;

	if (!rs_log_has_alerts() || atomic_flag_test_and_set(&is_done) ||
	    (rs_job_rank(&rank) && rank))
		return;
	for (char **at = environ; at && *at && used < sizeof(list); at++)
		if (is_ignored(*at, strcspn(*at, "=")))
			used += (size_t)snprintf(list + used,
						 sizeof(list) - used, "%s%s",
						 used ? ", " : "", *at);
	if (used)
		rs_alert(
			"rdmastor ignores %s: fi_rdmastor(7) lists the settings of verbs and ofi_rxm that it obeys\n",
			list);
}
