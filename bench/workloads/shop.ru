# A page of a shop, by Sinatra, ERB and kramdown.
require "json"
require "kramdown"
require "sinatra/base"

class Shop < Sinatra::Base
  PRODUCTS = JSON.generate((1..20).map do |n|
    { name: "Product <#{n}>", cents: n * 137, text: "A *fine* thing, with [#{n} parts](/parts/#{n})." }
  end)

  set :host_authorization, { permitted_hosts: ["localhost"] }

  template :page do
    <<~PAGE
      <% products.each do |product| %>
        <h2><%= Rack::Utils.escape_html(product["name"]) %></h2>
        <%= Kramdown::Document.new(product["text"]).to_html %>
        <b><%= format("%.2f", product["cents"] / 100.0) %></b>
      <% end %>
    PAGE
  end

  get "/" do
    erb :page, locals: { products: JSON.parse(PRODUCTS).sort_by { |product| -product["cents"] } }
  end
end

run Shop
