/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A slot is found by the relocation that names its symbol. Slots are touched
 * only from within dl_iterate_phdr(), which keeps their objects loaded.
 */
#include "mr/got.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mr/maps.h"

struct rs_got_slot {
	void *_Atomic *addr;
	void *hook;
};

struct object {
	const struct dl_phdr_info *info;
	uintptr_t base;
	struct rs_range image;
	/* What the loader makes read-only once it has relocated it. */
	struct rs_range relro;
	const Elf64_Dyn *dynamic;
};

struct scan {
	struct rs_got *got;
	uint64_t generation;
};

/* Objects */

static struct object object_of(const struct dl_phdr_info *info)
{
	struct object object = { .info = info,
				 .base = info->dlpi_addr,
				 .image.start = UINTPTR_MAX };

	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &info->dlpi_phdr[i];
		uintptr_t start = object.base + header->p_vaddr;
		uintptr_t end = start + header->p_memsz;

		if (header->p_type == PT_LOAD) {
			object.image.start = rs_min(object.image.start, start);
			object.image.end = rs_max(object.image.end, end);
		} else if (header->p_type == PT_GNU_RELRO) {
			object.relro = (struct rs_range){ start, end };
		} else if (header->p_type == PT_DYNAMIC) {
			object.dynamic = (const void *)start;
		}
	}
	return object;
}

static uintptr_t dynamic_value(const struct object *object, int64_t tag)
{
	for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag;
	     entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader adds the base only where the dynamic section is writable. */
static const void *dynamic_table(const struct object *object, int64_t tag)
{
	uintptr_t addr = dynamic_value(object, tag);

	return (const void *)(addr < object->base ? object->base + addr : addr);
}

static bool holds(struct rs_range range, uintptr_t addr)
{
	return range.start <= addr && addr < range.end;
}

/* What the object's file has for the word at @addr, or 0. */
static uintptr_t word_in_file(const struct object *object, uintptr_t addr)
{
	const struct dl_phdr_info *info = object->info;
	const char *path = *info->dlpi_name ? info->dlpi_name :
					      "/proc/self/exe";
	int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
	uintptr_t word = 0;

	if (fd < 0)
		return 0;
	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &info->dlpi_phdr[i];
		uintptr_t offset = addr - object->base - header->p_vaddr;

		if (header->p_type == PT_LOAD && offset < header->p_filesz &&
		    TEMP_FAILURE_RETRY(pread(fd, &word, sizeof(word),
					     (off_t)(header->p_offset +
						     offset))) != sizeof(word))
			word = 0;
	}
	close(fd);
	return word;
}

/* Slots */

/*
 * Whether a PLT slot still leads to the stub for lazy binding. Only the file
 * tells that from a hook that was linked into the same object.
 */
static bool is_unbound(const struct object *object, void *_Atomic *addr,
		       uintptr_t function)
{
	uintptr_t stub;

	if (!holds(object->image, function))
		return false;
	stub = word_in_file(object, (uintptr_t)addr);
	return !stub || function == object->base + stub;
}

/* The chain that @function is part of, or RS_GOT_CHAINS. */
static size_t find_chain(const struct rs_got_symbol *symbol,
			 const void *function)
{
	size_t i = 0;

	while (i < RS_GOT_CHAINS && symbol->hooks[i] != function &&
	       symbol->next[i] != function)
		i++;
	return i;
}

/* The hook that leads to @function, or NULL if all lead elsewhere. */
static void *hook_for(struct rs_got_symbol *symbol, void *function)
{
	size_t i = find_chain(symbol, function);

	if (i == RS_GOT_CHAINS)
		i = find_chain(symbol, NULL);
	if (i == RS_GOT_CHAINS)
		return NULL;
	if (!symbol->next[i])
		symbol->next[i] = function;
	return symbol->hooks[i];
}

/* Leaves the page's protection as it was: other hooks may need to write. */
static int store(struct rs_got_slot slot)
{
	size_t len = (size_t)sysconf(_SC_PAGESIZE);
	void *page = (void *)((uintptr_t)slot.addr & ~(len - 1));
	struct rs_vma vma;
	int err = rs_maps_next((uintptr_t)page, &vma);
	bool read_only;

	if (err)
		return err;
	read_only = !(vma.traits & RS_MAPS_WRITABLE);
	if (read_only && mprotect(page, len, PROT_READ | PROT_WRITE))
		return -errno;
	*slot.addr = slot.hook;
	return read_only && mprotect(page, len, PROT_READ) ? -errno : 0;
}

static int remember(struct rs_got *got, struct rs_got_slot slot)
{
	struct rs_got_slot *slots =
		reallocarray(got->slots, got->slot_count + 1, sizeof(slot));

	if (!slots)
		return -ENOMEM;
	got->slots = slots;
	slots[got->slot_count++] = slot;
	return 0;
}

/* Where a call through @addr would go; NULL if the slot is to be left alone. */
static void *target_of(const struct object *object,
		       const struct rs_got_symbol *symbol, void *_Atomic *addr,
		       bool is_plt)
{
	void *function = *addr;

	if (function == symbol->definition ||
	    find_chain(symbol, function) < RS_GOT_CHAINS)
		return function;
	/* The stub would overwrite the slot if it were called. */
	if (is_plt && is_unbound(object, addr, (uintptr_t)function))
		return symbol->definition;
	/* Anything else is a variable, which the program may have changed. */
	return is_plt || holds(object->relro, (uintptr_t)addr) ? function :
								 NULL;
}

static int patch_slot(struct rs_got *got, struct rs_got_symbol *symbol,
		      void *_Atomic *addr, void *target)
{
	struct rs_got_slot slot = { addr, hook_for(symbol, target) };
	int err;

	if (!slot.hook)
		return -EMLINK;
	err = *addr == slot.hook ? 0 : store(slot);
	return err ? err : remember(got, slot);
}

static struct rs_got_symbol *find_symbol(struct rs_got *got, const char *name)
{
	for (size_t i = 0; i < got->symbol_count; i++)
		if (!strcmp(got->symbols[i].name, name))
			return &got->symbols[i];
	return NULL;
}

static int patch_table(struct rs_got *got, const struct object *object,
		       bool is_plt)
{
	const Elf64_Rela *table = dynamic_table(object,
						is_plt ? DT_JMPREL : DT_RELA);
	size_t bytes = dynamic_value(object, is_plt ? DT_PLTRELSZ : DT_RELASZ);
	const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);
	/* Its other relocations may lie among instructions. */
	bool relro_only = !is_plt &&
			  dynamic_value(object, DT_FLAGS) & DF_TEXTREL;
	int err = 0;

	for (size_t i = 0; !err && i < bytes / sizeof(*table); i++) {
		uintptr_t addr = object->base + table[i].r_offset;
		size_t index = ELF64_R_SYM(table[i].r_info);
		struct rs_got_symbol *symbol;
		void *target;

		if (!index || table[i].r_addend || addr % sizeof(void *) ||
		    (relro_only && !holds(object->relro, addr)))
			continue;
		symbol = find_symbol(got, names + symbols[index].st_name);
		if (!symbol)
			continue;
		target = target_of(object, symbol, (void *)addr, is_plt);
		if (target)
			err = patch_slot(got, symbol, (void *)addr, target);
	}
	return err;
}

/* The loader */

static uint64_t generation_of(const struct dl_phdr_info *info)
{
	return info->dlpi_adds + info->dlpi_subs;
}

static int read_generation(struct dl_phdr_info *info, size_t size, void *arg)
{
	*(uint64_t *)arg = generation_of(info);
	return 1;
}

uint64_t rs_got_generation(void)
{
	uint64_t generation = 0;

	dl_iterate_phdr(read_generation, &generation);
	return generation;
}

static int patch_object(struct dl_phdr_info *info, size_t size, void *arg)
{
	const struct scan *scan = arg;
	struct object object = object_of(info);
	int err;

	if (generation_of(info) != scan->generation)
		return -EAGAIN;
	err = patch_table(scan->got, &object, true);
	return err ? err : patch_table(scan->got, &object, false);
}

int rs_got_patch(struct rs_got *got, uint64_t generation)
{
	int err;

	got->slot_count = 0;
	err = dl_iterate_phdr(patch_object, &(struct scan){ got, generation });
	got->generation = err ? 0 : generation;
	return err;
}

static int check_slots(struct dl_phdr_info *info, size_t size, void *arg)
{
	const struct rs_got *got = arg;
	const struct rs_got_slot *slot = got->slots;

	if (generation_of(info) != got->generation)
		return -1;
	for (size_t left = got->slot_count; left; left--, slot++)
		if (*slot->addr != slot->hook)
			return -1;
	return 1;
}

bool rs_got_is_intact(struct rs_got *got)
{
	return dl_iterate_phdr(check_slots, got) > 0;
}

/*
 * In a program that is not position-independent and takes a function's address,
 * dlsym() gives the program's own PLT entry, which would lead back to our hook.
 */
static void *find_definition(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);
	const Elf64_Sym *entry = NULL;
	Dl_info info;

	if (!function)
		dlerror();
	else if (dladdr1(function, &info, (void **)&entry, RTLD_DL_SYMENT) &&
		 entry && entry->st_shndx == SHN_UNDEF)
		function = dlsym(RTLD_NEXT, name);
	return function;
}

void rs_got_resolve(struct rs_got *got)
{
	for (size_t i = 0; i < got->symbol_count; i++)
		got->symbols[i].definition =
			find_definition(got->symbols[i].name);
}

/* Its library cannot unhook a slot that we have taken, so must stay loaded. */
static void keep_loaded(const void *function)
{
	Dl_info info;

	if (dladdr(function, &info) &&
	    !dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		dlerror();
}

void rs_got_keep_chained(struct rs_got *got)
{
	for (size_t i = 0; i < got->symbol_count; i++) {
		struct rs_got_symbol *symbol = &got->symbols[i];

		for (size_t j = 0; j < RS_GOT_CHAINS && symbol->next[j]; j++)
			if (symbol->next[j] != symbol->definition &&
			    !atomic_exchange(&symbol->next_is_kept[j], true))
				keep_loaded(symbol->next[j]);
	}
}
