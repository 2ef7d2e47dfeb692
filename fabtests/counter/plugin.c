/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A QEMU plug-in that counts the instructions which a guest with one processor
 * runs in user space. The count is the first word of a file, which the guest
 * sees as device memory, so reading it costs one load.
 *
 * The guest cannot tell that it is being counted. Under Callgrind a program
 * runs tens of times slower, which changes what a provider batches, and it has
 * no userfaultfd, which turns the registration cache off.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define KERNEL_HALF (UINT64_C(1) << 63)
#define INLINE_ADD 0

/* Version 1 of the interface, that of QEMU 7.2. Debian ships no header. */
struct block;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*call)(uint64_t id,
							struct block *block));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *block, int op,
					      void *word, uint64_t amount);
uint64_t qemu_plugin_tb_vaddr(const struct block *block);
size_t qemu_plugin_tb_n_insns(const struct block *block);
EXPORT int qemu_plugin_install(uint64_t id, const void *info, int argc,
			       char **argv);
EXPORT int qemu_plugin_version = 1;

static uint64_t *count;

static void on_translation(uint64_t id, struct block *block)
{
	if (qemu_plugin_tb_vaddr(block) < KERNEL_HALF)
		qemu_plugin_register_vcpu_tb_exec_inline(
			block, INLINE_ADD, count,
			qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	static const char key[] = "count=";
	const char *path;
	int fd;

	if (argc != 1 || strncmp(argv[0], key, strlen(key)) != 0) {
		fputs("the counter takes one argument, count=FILE\n", stderr);
		return -1;
	}
	path = argv[0] + strlen(key);
	fd = open(path, O_RDWR | O_CLOEXEC);
	count = mmap(NULL, sizeof(*count), PROT_READ | PROT_WRITE, MAP_SHARED,
		     fd, 0);
	if (count == MAP_FAILED) {
		perror(path);
		return -1;
	}
	close(fd);
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	return 0;
}
