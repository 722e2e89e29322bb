/*
 * Eigen's float32 products of BLAS levels 1 to 3, on private copies of the operands. It is built
 * twice: alone, and with EIGEN_USE_BLAS on libhcdblas.
 */
extern "C" {
#include "tests/bench/programs/contender.h"
}

#include <Eigen/Core>

#include <string>

namespace
{

using Mapped = Eigen::Map<Eigen::MatrixXf>;

struct Product {
    size_t level;
    Eigen::MatrixXf a, b, c;
};

Eigen::Map<Eigen::VectorXf> flat(Eigen::MatrixXf &matrix)
{
    return {matrix.data(), matrix.size()};
}

void multiply(void *context, size_t count)
{
    Product &product = *static_cast<Product *>(context);

    while (count--) {
        if (product.level == 1)
            product.c(0, 0) = flat(product.a).dot(flat(product.b));
        else if (product.level == 2)
            product.c.col(0).noalias() = product.a * product.b.col(0);
        else
            product.c.noalias() = product.a * product.b;
        __asm__ volatile("" ::: "memory"); /* so that no repetition is optimized away */
    }
}

} // namespace

int main(int argc, char **argv)
{
    require(argc == 6, "takes LEVEL N A_FD B_FD C_FD");
    const size_t level = parse_count(argv[1]);
    const auto n = static_cast<Eigen::Index>(parse_count(argv[2]));
    const auto map = [&](int index) {
        return Mapped(static_cast<float *>(contender_map(argv[index], n * n * sizeof(float))), n,
                      n);
    };
    Mapped c = map(5);
    Product product = {level, map(3), map(4), c};
    const std::string description = "Eigen " + std::to_string(EIGEN_WORLD_VERSION) + "." +
                                    std::to_string(EIGEN_MAJOR_VERSION) + " on one thread";

    contender_serve(description.c_str(), multiply, &product);
    c = product.c;
    return 0;
}
