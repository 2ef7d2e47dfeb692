/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Windows, and epochs that look the same under fences and under locks. */
#ifndef FT_MPI_WINDOW_H
#define FT_MPI_WINDOW_H

#include "mpi/check.h"

enum window_kind {
	WINDOW_CREATED,
	WINDOW_ALLOCATED,
	WINDOW_DYNAMIC,
	WINDOW_KINDS
};

enum window_sync {
	BY_FENCE,
	BY_LOCK
};

struct window {
	MPI_Win win;
	char *base;
	MPI_Aint *starts; /* each rank's displacement of its first byte */
	enum window_kind kind;
	enum window_sync sync;
};

/* Every rank calls these four together. A new window holds zeros. */
struct window window_open(const struct job *job, enum window_kind kind,
			  enum window_sync sync, size_t size);
void window_close(struct window *window);

/* In an epoch a rank may reach any rank's part. At its end all has landed. */
void epoch_begin(const struct job *job, const struct window *window);
void epoch_end(const struct job *job, const struct window *window);

/* These copy to and from the start of this rank's part, between epochs. */
void window_store(const struct job *job, const struct window *window,
		  const void *bytes, size_t size);
void window_load(const struct job *job, const struct window *window,
		 void *bytes, size_t size);

static inline MPI_Aint window_at(const struct window *window, int rank,
				 size_t offset)
{
	return window->starts[rank] + (MPI_Aint)offset;
}

/* updates.c: every rank updates every rank's part at once. */
void check_accumulate(const struct job *job, const struct window *window);
void check_update_order(const struct job *job, const struct window *window);
void check_fetch_and_op(const struct job *job, const struct window *window);
void check_compare_and_swap(const struct job *job, const struct window *window);

#endif
