/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What each step of a controller sends, and what it makes of the answer. */
#ifndef LIB_NVME_STEPS_H
#define LIB_NVME_STEPS_H

#include "lib/nvme/controller.h"

#define CONNECT_STATUS(code) (NVME_SCT_CMD_SPECIFIC << 8 | (code))

struct command identify_command(uint8_t what, uint32_t nsid);
struct command log_command(uint32_t page, size_t offset, size_t len);

/* It sets controller->len, and any data that is to be sent. */
struct command step_command(struct controller *controller);
/* Returns the next step, which may be the same, or a failure. */
int step_take_completion(struct controller *controller,
			 const struct completion *done, struct error *error);
bool reads_ana(const struct controller *controller);

#endif
