/* ViennaCL's conjugate gradients in float64, for a fixed number of iterations. */
extern "C" {
#include "tests/bench/programs/contender.h"
}

#include <viennacl/compressed_matrix.hpp>
#include <viennacl/linalg/cg.hpp>
#include <viennacl/vector.hpp>
#include <viennacl/version.hpp>

#include <string>

namespace
{

struct Problem {
    viennacl::compressed_matrix<double> a;
    viennacl::vector<double> b, x;
    unsigned iterations;
};

void solve(void *context, size_t count)
{
    Problem &problem = *static_cast<Problem *>(context);

    while (count--)
        problem.x = viennacl::linalg::solve(problem.a, problem.b,
                                            viennacl::linalg::cg_tag(0, problem.iterations));
    viennacl::backend::finish();
}

} // namespace

int main(int argc, char **argv)
{
    require(argc == 10, "takes opencl|openmp N ENTRIES ITERATIONS INDPTR INDICES VALUES B X");
    const std::string backend = argv[1];
    const size_t n = parse_count(argv[2]), entries = parse_count(argv[3]);
    const viennacl::context place(backend == "opencl" ? viennacl::OPENCL_MEMORY
                                                      : viennacl::MAIN_MEMORY);
    const auto map = [&](int index, size_t count) {
        return static_cast<double *>(contender_map(argv[index], count * sizeof(double)));
    };
    Problem problem = {viennacl::compressed_matrix<double>(place),
                       viennacl::vector<double>(n, place), viennacl::vector<double>(n, place),
                       static_cast<unsigned>(parse_count(argv[4]))};
    double *b = map(8, n), *x = map(9, n);
    const std::string description = "ViennaCL " + std::to_string(VIENNACL_MAJOR_VERSION) + "." +
                                    std::to_string(VIENNACL_MINOR_VERSION) + " on " + backend;

    problem.a.set(contender_map(argv[5], (n + 1) * sizeof(unsigned)),
                  contender_map(argv[6], entries * sizeof(unsigned)), map(7, entries), n, n,
                  entries);
    viennacl::fast_copy(b, b + n, problem.b.begin());
    contender_serve(description.c_str(), solve, &problem);
    viennacl::fast_copy(problem.x.begin(), problem.x.end(), x);
    return 0;
}
