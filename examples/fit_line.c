/* nd from C: fits y = w * x to four points by gradient descent, in a workspace. */

#include <stdio.h>
#include <stdlib.h>

#include <nd/nd.h>

static void check(nd_status status) {
    if (status != ND_OK) {
        fprintf(stderr, "%s\n", nd_last_error());
        _Exit(1);
    }
}

/* Adds the gradient of mean((w * x - y)^2) to that of w. */
static void differentiate(const nd_array* w, const nd_array* x, const nd_array* y) {
    nd_array *guess, *error, *squares, *loss;
    check(nd_call2("multiply", w, x, &guess));
    check(nd_call2("subtract", guess, y, &error));
    nd_array_release(guess);
    check(nd_call1("square", error, &squares));
    nd_array_release(error);
    check(ND_CALL(&loss, "mean", nd_arg_array(squares), nd_named("axis", nd_arg_int(0))));
    nd_array_release(squares);
    check(nd_backward(loss, NULL));
    nd_array_release(loss);
}

/* w -= 0.05 * its gradient */
static void descend(const nd_array* w) {
    nd_array *gradient, *step, *same;
    nd_scope unrecorded;
    check(nd_no_grad(&unrecorded));
    check(nd_grad(w, &gradient));
    check(ND_CALL(&step, "multiply", nd_arg_array(gradient), nd_arg_float(0.05)));
    check(ND_CALL(&same, "subtract", nd_arg_array(w), nd_arg_array(step),
                  nd_named("out", nd_arg_array(w))));
    nd_array_release(same);
    nd_array_release(step);
    nd_array_release(gradient);
    check(nd_zero_grad(w));
    check(nd_scope_close(unrecorded));
}

int main(void) {
    const float inputs[] = {1, 2, 3, 4}, targets[] = {3, 6, 9, 12};
    const int64_t shape[] = {4};
    nd_array *x, *y, *w;
    check(nd_array_from_data(inputs, ND_FLOAT32, shape, 1, &x));
    check(nd_array_from_data(targets, ND_FLOAT32, shape, 1, &y));
    check(ND_CALL(&w, "zeros", nd_arg_int(1)));
    check(nd_set_requires_grad(w, true));

    for (int step = 0; step < 50; ++step) {
        nd_scope scope;
        check(nd_workspace_enter("step", NULL, &scope));
        differentiate(w, x, y);
        descend(w);
        check(nd_scope_close(scope));
    }
    check(nd_assert_no_workspaces_open("after the loop"));

    float slope;
    check(nd_array_read(w, &slope, ND_FLOAT32, 1));
    printf("the slope is %g\n", slope);
    nd_array_release(w);
    nd_array_release(y);
    nd_array_release(x);
    return slope > 2.999f && slope < 3.001f ? 0 : 1;
}
