/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/tool.h"

#define REDRAW_SECONDS 0.2
#define WIPE_LINE "\r\033[K"

/* Standard error's lock guards it. */
static struct line {
	bool is_on, is_drawn;
	uint64_t bytes, files, total_bytes, total_files;
	double began, drawn_at;
} line;

void progress_begin(void)
{
	line = (struct line){ .is_on = isatty(STDERR_FILENO), .began = now() };
	line.drawn_at = line.began;
}

static void draw(void)
{
	const double megabytes = (double)line.bytes / 1e6;

	line.is_drawn = true;
	line.drawn_at = now();
	fputs(WIPE_LINE, stderr);
	if (line.total_files)
		fprintf(stderr, "%" PRIu64 " of %" PRIu64 " files, ",
			line.files, line.total_files);
	fprintf(stderr, "%.1f MB", megabytes);
	if (line.total_bytes && line.total_bytes >= line.bytes)
		fprintf(stderr, " of %.1f MB (%.0f%%)",
			(double)line.total_bytes / 1e6,
			100.0 * (double)line.bytes / (double)line.total_bytes);
	fprintf(stderr, ", %.1f MB/s",
		megabytes / (line.drawn_at - line.began));
}

static void add_to(uint64_t *count, uint64_t more)
{
	if (!line.is_on)
		return;
	flockfile(stderr);
	*count += more;
	if (now() - line.drawn_at >= REDRAW_SECONDS)
		draw();
	funlockfile(stderr);
}

void progress_expect(uint64_t bytes, uint64_t files)
{
	add_to(&line.total_bytes, bytes);
	add_to(&line.total_files, files);
}

void progress_add(uint64_t bytes)
{
	add_to(&line.bytes, bytes);
}

void progress_add_file(void)
{
	add_to(&line.files, 1);
}

void progress_wipe(void)
{
	if (line.is_drawn)
		fputs(WIPE_LINE, stderr);
	line.is_drawn = false;
}

double progress_end(void)
{
	progress_wipe();
	line.is_on = false;
	return now() - line.began;
}
