/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A rig of real endpoints and threads, all in this process. */
#ifndef FT_STORAGE_LIVE_H
#define FT_STORAGE_LIVE_H

#include "storage/trial.h"

struct rig *live_open(const struct ft_endpoint_options *options,
		      uint32_t clients, uint32_t threads);
void live_close(struct rig *rig);

#endif
