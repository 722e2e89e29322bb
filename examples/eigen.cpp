/*
 * Least squares in plain Eigen. Nothing here knows of hcd: the build defines EIGEN_USE_BLAS and
 * links -lhcdblas, and so the products and triangular solves can run in the daemon.
 *
 *     hcd exec --report -- eigen 4000
 */
#include <Eigen/Cholesky>
#include <Eigen/Core>

#include <cstdio>
#include <cstdlib>

int main(int argc, char **argv)
{
    const long n = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 2000;

    if (argc > 2 || n <= 0) {
        std::fprintf(stderr, "usage: eigen [UNKNOWNS]\n");
        return EXIT_FAILURE;
    }

    const Eigen::MatrixXd a = Eigen::MatrixXd::Random(2 * n, n);
    const Eigen::MatrixXd b = a * Eigen::MatrixXd::Random(n, n);

    /* The normal equations, a' a x = a' b. */
    Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(n, n);
    gram.selfadjointView<Eigen::Lower>().rankUpdate(a.transpose());
    const Eigen::MatrixXd x = gram.llt().solve(a.transpose() * b);

    const double residual = (a * x - b).norm() / b.norm();
    std::printf("%ld unknowns, relative residual %.1e\n", n, residual);
    return residual < 1e-10 ? EXIT_SUCCESS : EXIT_FAILURE;
}
