/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "common/tool.h"

#define REDRAW_SECONDS 0.2
#define WIPE_LINE "\r\033[K"

static struct {
	bool is_on;
	uint64_t total;
	double began, drawn;
} line;

void progress_begin(uint64_t total)
{
	line.is_on = isatty(STDERR_FILENO);
	line.total = total;
	line.began = line.drawn = now();
}

void progress_show(uint64_t done)
{
	double megabytes = (double)done / 1e6;

	if (!line.is_on || now() - line.drawn < REDRAW_SECONDS)
		return;
	line.drawn = now();
	fprintf(stderr, WIPE_LINE "%.1f MB", megabytes);
	if (line.total != UINT64_MAX)
		fprintf(stderr, " of %.1f MB (%.0f%%)",
			(double)line.total / 1e6,
			100.0 * (double)done / (double)line.total);
	fprintf(stderr, ", %.1f MB/s", megabytes / (line.drawn - line.began));
}

double progress_end(void)
{
	if (line.drawn > line.began)
		fputs(WIPE_LINE, stderr);
	return now() - line.began;
}
