#include "onnx/import/target.hpp"

namespace nd::detail {

Form Target::formOf(const Value* value) const {
    const auto found = sequences_.find(value);
    return {value->dtype, found != sequences_.end() ? found->second.kind : Form::Kind::Tensor};
}

std::vector<Value*> Target::partsOf(const std::vector<Value*>& values) const {
    std::vector<Value*> parts;
    for (Value* const value : values) {
        parts.push_back(value);
        if (const auto found = sequences_.find(value); found != sequences_.end()) {
            parts.push_back(found->second.shapes);
        }
    }
    return parts;
}

std::vector<Value*> Target::join(const std::vector<Value*>& parts, const std::vector<Form>& forms) {
    std::vector<Value*> values;
    auto part = parts.begin();
    for (const Form& form : forms) {
        values.push_back(*part++);
        if (form.kind != Form::Kind::Tensor) {
            sequences_.emplace(values.back(), Sequence{*part++, form.kind});
        }
    }
    return values;
}

Value* Target::addInput(const std::string& name, Form form) {
    std::vector parts{draft.addInput({name, form.dtype})};
    if (form.kind != Form::Kind::Tensor) {
        parts.push_back(draft.addInput({name, DType::Int64}));
    }
    return join(parts, {form})[0];
}

}  // namespace nd::detail
