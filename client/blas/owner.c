#include "client/blas/owner.h"

#include "proto/macros.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#define EXIT_UNDEFINED_SYMBOL 127
#define PAGE_MASK ((uintptr_t)4095) /* of the smallest page */

static const char *const system_libraries[] = {"libblas.so.3", "libopenblas.so.0",
                                               "libopenblas64_.so.0"};

/* A program exports its own error handlers only if a library that it links refers to them. */
__attribute__((weak, visibility("default"))) any_function xerbla_, cblas_xerbla;
__attribute__((used)) static any_function *const handlers[] = {xerbla_, cblas_xerbla};

/* Gives the symbol back unless it is this library's own, and keeps its library from unloading. */
static void *adopt(void *symbol)
{
    Dl_info owner, self;

    if (!symbol || !dladdr(symbol, &owner) || !dladdr(system_libraries, &self) ||
        owner.dli_fbase == self.dli_fbase || !dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
        return NULL;
    return symbol;
}

/* Searches a library and its dependencies. */
static void *search(const char *path, int flags, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | flags);

    if (!library)
        return NULL;

    void *symbol = adopt(dlsym(library, name));
    dlclose(library);
    return symbol;
}

static void *search_caller(const void *caller, const char *name)
{
    Dl_info info;

    return dladdr(caller, &info) ? search(info.dli_fname, RTLD_NOLOAD, name) : NULL;
}

struct nth_object {
    size_t skipped;
    char path[PATH_MAX];
};

static int name_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct nth_object *wanted = context;

    (void)size;
    if (wanted->skipped-- > 0)
        return false;
    snprintf(wanted->path, sizeof wanted->path, "%s", object->dlpi_name);
    return true;
}

/* Opening a library during the iteration would take the linker's locks in the wrong order. */
static void *search_loaded(const char *name)
{
    struct nth_object object;
    void *symbol = NULL;

    for (size_t i = 0; !symbol; i++) {
        object.skipped = i;
        if (!dl_iterate_phdr(name_object, &object))
            break;
        symbol = search(object.path, RTLD_NOLOAD, name);
    }
    return symbol;
}

/* Widens an owner that serves one page to the segment that holds it. */
static int widen_to_segment(struct dl_phdr_info *object, size_t size, void *context)
{
    struct owner *owner = context;

    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t first = (object->dlpi_addr + segment->p_vaddr) & ~PAGE_MASK;
        uintptr_t last = (object->dlpi_addr + segment->p_vaddr + segment->p_memsz - 1) | PAGE_MASK;

        if (segment->p_type == PT_LOAD && first <= owner->first_caller &&
            owner->last_caller <= last) {
            owner->first_caller = first;
            owner->last_caller = last;
            return true;
        }
    }
    return false;
}

struct owner owner_find(const char *name, const void *caller)
{
    struct owner owner = {.last_caller = UINTPTR_MAX};
    void *symbol = adopt(dlsym(RTLD_NEXT, name));

    if (!symbol) {
        owner.first_caller = (uintptr_t)caller & ~PAGE_MASK;
        owner.last_caller = (uintptr_t)caller | PAGE_MASK;
        dl_iterate_phdr(widen_to_segment, &owner);
        symbol = search_caller(caller, name);
    }
    if (!symbol)
        symbol = search_loaded(name);
    for (size_t i = 0; !symbol && i < COUNT_OF(system_libraries); i++)
        symbol = search(system_libraries[i], RTLD_LOCAL, name);
    if (!symbol) {
        fprintf(stderr, "%s: libhcdblas found no BLAS with %s; install one as %s\n",
                program_invocation_short_name, name, system_libraries[0]);
        _exit(EXIT_UNDEFINED_SYMBOL);
    }
    dlerror(); /* forgets the searches that failed */
    owner.function = (any_function *)symbol;
    return owner;
}
