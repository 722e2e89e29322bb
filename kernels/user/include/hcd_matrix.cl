/* <hcd/matrix.cl>: small vectors and matrices as values, for C++ for OpenCL. */
#ifndef HCD_MATRIX_CL
#define HCD_MATRIX_CL

namespace hcd
{

/* The language comes without a standard library. */
template <class T> struct remove_reference {
    using type = T;
};
template <class T> struct remove_reference<T &> {
    using type = T;
};
template <class T> struct remove_reference<T &&> {
    using type = T;
};

template <class T> constexpr typename remove_reference<T>::type &&move(T &&value)
{
    return static_cast<typename remove_reference<T>::type &&>(value);
}

template <class T> void swap(T &a, T &b)
{
    auto kept = move(a);
    a = move(b);
    b = move(kept);
}

/* An aggregate: vector<float, 3> v{1, 2, 3}, and all zeros from {}. */
template <class T, int N> struct vector {
    T elements[N];

    /* From memory in any address space. */
    template <class Pointer> static vector load(Pointer from)
    {
        vector result;
        for (int i = 0; i < N; i++)
            result[i] = from[i];
        return result;
    }

    template <class Pointer> void store(Pointer to) const
    {
        for (int i = 0; i < N; i++)
            to[i] = elements[i];
    }

    T &operator[](int i)
    {
        return elements[i];
    }

    const T &operator[](int i) const
    {
        return elements[i];
    }

    friend vector operator+(vector a, const vector &b)
    {
        for (int i = 0; i < N; i++)
            a[i] += b[i];
        return a;
    }

    friend vector operator-(vector a, const vector &b)
    {
        for (int i = 0; i < N; i++)
            a[i] -= b[i];
        return a;
    }

    friend vector operator*(T factor, vector a)
    {
        for (int i = 0; i < N; i++)
            a[i] *= factor;
        return a;
    }

    friend vector operator/(vector a, T divisor)
    {
        for (int i = 0; i < N; i++)
            a[i] /= divisor;
        return a;
    }

    T dot(const vector &other) const
    {
        T sum = 0;
        for (int i = 0; i < N; i++)
            sum += elements[i] * other[i];
        return sum;
    }

    T norm() const
    {
        return sqrt(dot(*this));
    }
};

template <class T> vector<T, 3> cross(const vector<T, 3> &a, const vector<T, 3> &b)
{
    return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

/* Stored by rows. m[i][j] is an element. */
template <class T, int Rows, int Columns> struct matrix {
    using row = vector<T, Columns>;
    row rows[Rows];

    static matrix identity()
    {
        matrix result{};
        for (int i = 0; i < Rows && i < Columns; i++)
            result[i][i] = 1;
        return result;
    }

    template <class Pointer> static matrix load(Pointer from, int stride = Columns)
    {
        matrix result;
        for (int i = 0; i < Rows; i++)
            result[i] = row::load(from + i * stride);
        return result;
    }

    template <class Pointer> void store(Pointer to, int stride = Columns) const
    {
        for (int i = 0; i < Rows; i++)
            rows[i].store(to + i * stride);
    }

    row &operator[](int i)
    {
        return rows[i];
    }

    const row &operator[](int i) const
    {
        return rows[i];
    }

    matrix<T, Columns, Rows> transposed() const
    {
        matrix<T, Columns, Rows> result;
        for (int i = 0; i < Rows; i++)
            for (int j = 0; j < Columns; j++)
                result[j][i] = rows[i][j];
        return result;
    }

    friend matrix operator+(matrix a, const matrix &b)
    {
        for (int i = 0; i < Rows; i++)
            a[i] = a[i] + b[i];
        return a;
    }

    friend matrix operator-(matrix a, const matrix &b)
    {
        for (int i = 0; i < Rows; i++)
            a[i] = a[i] - b[i];
        return a;
    }

    friend matrix operator*(T factor, matrix a)
    {
        for (int i = 0; i < Rows; i++)
            a[i] = factor * a[i];
        return a;
    }

    friend vector<T, Rows> operator*(matrix a, row x)
    {
        vector<T, Rows> result;
        for (int i = 0; i < Rows; i++)
            result[i] = a[i].dot(x);
        return result;
    }

    template <int N> friend matrix<T, Rows, N> operator*(matrix a, matrix<T, Columns, N> b)
    {
        matrix<T, Rows, N> result{};
        for (int i = 0; i < Rows; i++)
            for (int k = 0; k < Columns; k++)
                result[i] = result[i] + a[i][k] * b[k];
        return result;
    }
};

/* The x for which a * x = b, by elimination with row pivoting. Not finite if a is singular. */
template <class T, int N> vector<T, N> solve(matrix<T, N, N> a, vector<T, N> b)
{
    for (int k = 0; k < N; k++) {
        for (int i = k + 1; i < N; i++) {
            if (fabs(a[i][k]) > fabs(a[k][k])) {
                swap(a[i], a[k]);
                swap(b[i], b[k]);
            }
        }
        for (int i = k + 1; i < N; i++) {
            T factor = a[i][k] / a[k][k];
            a[i] = a[i] - factor * a[k];
            b[i] -= factor * b[k];
        }
    }
    for (int k = N - 1; k >= 0; k--) {
        for (int j = k + 1; j < N; j++)
            b[k] -= a[k][j] * b[j];
        b[k] /= a[k][k];
    }
    return b;
}

} // namespace hcd

#endif
